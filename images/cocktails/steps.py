"""Drinks from TheCocktailDB, or from the demo API that imitates it."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from podsteps import Connection, PermanentError
from podsteps.errors import PodstepsError
from podsteps.sources.http import Api

Drink = dict[str, Any]

# Besides null, the API returns these values for an empty result.
EMPTY_MARKERS = ("no data found", "None Found")
COLUMNS = {
    "idDrink": "id_drink",
    "strDrink": "str_drink",
    "strCategory": "str_category",
    "strAlcoholic": "str_alcoholic",
    "strGlass": "str_glass",
}
DRINK_SCHEMA = pa.schema(
    {column: pa.int64() if column == "id_drink" else pa.string() for column in COLUMNS.values()}
)
INGREDIENT_SCHEMA = pa.schema(
    {"id_drink": pa.int64(), "position": pa.int64(), "ingredient": pa.string(), "measure": pa.string()}
)
RECIPE_SCHEMA = DRINK_SCHEMA.append(pa.field("ingredients", pa.list_(pa.struct(INGREDIENT_SCHEMA))))


def extract_cocktail(cocktail_api: Connection) -> Drink:
    """Get one random drink."""
    drinks: list[Drink] = list(Api(cocktail_api).records("random.php", at="drinks", nothing=EMPTY_MARKERS))
    if not drinks:
        raise PodstepsError("The response of random.php contains no drink.")
    return drinks[0]


def fetch_cocktail(drink: Drink) -> pa.Table:
    """Convert the drink to a row. It must have an id, a name, a category, an alcohol label and a glass."""
    return pa.Table.from_pylist([_build_row(drink, required=list(COLUMNS))], DRINK_SCHEMA)


def sweep(characters: str, cocktail_api: Connection) -> pa.Table:
    """Get the drinks whose names start with one of these characters, each with its ingredients."""
    api = Api(cocktail_api)
    recipes = [
        _build_row(drink, required=["idDrink", "strDrink"]) | {"ingredients": list(_parse_ingredients(drink))}
        for character in characters
        for drink in api.records("search.php", {"f": character}, at="drinks", nothing=EMPTY_MARKERS)
    ]
    return pa.Table.from_pylist(recipes, RECIPE_SCHEMA)


def gather(recipes: pa.Table) -> dict[str, pa.Table]:
    """Split the results of `sweep` into drinks and ingredients, deduplicated by `id_drink`."""
    drinks = list({drink["id_drink"]: drink for drink in recipes.to_pylist()}.values())
    ingredients = [ingredient for drink in drinks for ingredient in drink["ingredients"]]
    return {
        "drinks": pa.Table.from_pylist(drinks, DRINK_SCHEMA),
        "ingredients": pa.Table.from_pylist(ingredients, INGREDIENT_SCHEMA),
    }


def _build_row(drink: Drink, required: list[str]) -> dict[str, Any]:
    if missing := [field for field in required if not _get_text(drink, field)]:
        raise PermanentError(f"The drink is missing {', '.join(missing)}.")
    row = {column: _get_text(drink, field) for field, column in COLUMNS.items()}
    if not str(row["id_drink"]).isdecimal():
        raise PermanentError(f"The drink's idDrink is {row['id_drink']!r}, which is not an integer.")
    return row | {"id_drink": int(drink["idDrink"])}


def _parse_ingredients(drink: Drink) -> Iterator[dict[str, Any]]:
    """Yield the ingredients of the API's 15 numbered fields. `position` distinguishes repeated ones."""
    for position in range(1, 16):
        if ingredient := _get_text(drink, f"strIngredient{position}"):
            yield {
                "id_drink": int(drink["idDrink"]),
                "position": position,
                "ingredient": ingredient,
                "measure": _get_text(drink, f"strMeasure{position}"),
            }


def _get_text(drink: Drink, field: str) -> str | None:
    """Return the stripped value of `field`, or None. The API pads values, and a missing one may be blank."""
    return str(drink.get(field) or "").strip() or None
