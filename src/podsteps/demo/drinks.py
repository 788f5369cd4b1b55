"""Synthetic drinks, and TheCocktailDB's endpoints for querying them."""

import random
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

Drink = dict[str, Any]

# The initials vary, so that a search for each first character returns results.
NAMES = (
    "404",
    "7 Made-up Seas",
    "Almost Made-up Fizz",
    "Another Made-up Sour",
    "Bitter, Sweet, Made-up",
    "Crème Made-up Brûlée",
    'Double "Made-up" Dare',
    "Early Made-up Riser",
    "Frozen Made-up Piña",
    "Ginger's Made-up Mule",
    "Hot Made-up Toddy",
    "Iced Made-up 抹茶",
    "Jolly Made-up Julep",
    "Kind of Made-up",
    "Long Made-up Evening",
    "Made-up Martini",
    "Made-up Mule",
    "Nightly Made-up Batch",
    "Old Made-up Fashioned",
    "Pink Made-up Pod",
    "Quiet Made-up Queue",
    "Rusty Made-up Retry",
    "Salt & Made-up Smoke",
    "Slow Made-up Sling",
    "Twice Made-up Lime",
    "Upside-down Made-up Flip",
    "Velvet Made-up Cooler",
    "Winter Made-up Punch",
    "Yellow Made-up Spritz",
    "Zesty Made-up Zombie",
)
INGREDIENTS = ("Apple juice", "Crème fraîche", "Ginger", "Honey", "Ice", "Mint", "Soda water", "Sugar, brown")
MEASURES = ("1 oz ", "1 1/2 oz ", "2 cl", "½ tsp ", "1 dash\n", None)
CATEGORIES = ("Cocktail", "Ordinary Drink", "Punch / Party Drink", "Shot")
GLASSES = ("Cocktail glass", "Highball glass", "Old-fashioned glass")
SLOTS = range(1, 16)


def generate_drinks() -> list[Drink]:
    return [_generate_drink(900_001 + index, name) for index, name in enumerate(NAMES)]


def query_drinks(drinks: Sequence[Drink], endpoint: str, query: Mapping[str, str]) -> dict[str, Any] | None:
    """Return the response body of `endpoint`, with the real API's empty values, or None for a bad request."""
    match endpoint, query:
        case "random.php", _:
            return {"drinks": [random.choice(drinks)] if drinks else None}
        case "lookup.php", {"i": drink_id} if drink_id.isdecimal():
            return {"drinks": [drink for drink in drinks if drink["idDrink"] == drink_id] or None}
        case "search.php", {"s": substring}:
            return {
                "drinks": [drink for drink in drinks if substring.lower() in drink["strDrink"].lower()]
                or None
            }
        case "search.php", {"f": initial} if len(initial) == 1:
            matches = [drink for drink in drinks if drink["strDrink"].lower().startswith(initial.lower())]
            return {"drinks": matches or (None if initial.isalpha() else "no data found")}
        case "filter.php", {"i": ingredient}:
            matches = [
                {key: drink.get(key) for key in ("strDrink", "strDrinkThumb", "idDrink")}
                for drink in drinks
                if any((drink.get(f"strIngredient{n}") or "").lower() == ingredient.lower() for n in SLOTS)
            ]
            return {"drinks": matches or "None Found"}
    return None


def _generate_drink(drink_id: int, name: str) -> Drink:
    generator = Random(drink_id)
    is_alcoholic = drink_id % 5 > 0
    ingredients = ["Made-up spirit"] * is_alcoholic + generator.sample(INGREDIENTS, generator.randint(2, 4))
    if name.startswith("Twice"):
        ingredients = ["Lime", *ingredients, "Lime"]
    by_slot = dict(enumerate(ingredients, 1))
    return {
        "idDrink": str(drink_id),
        "strDrink": name,
        "strTags": "MadeUp,Demo",
        "strCategory": generator.choice(CATEGORIES),
        "strIBA": None,
        "strAlcoholic": "Alcoholic" if is_alcoholic else "Non alcoholic",
        "strGlass": generator.choice(GLASSES),
        "strInstructions": 'This drink is made up.\r\nStir, strain, and say "cheers".',
        "strDrinkThumb": None,
        **{f"strIngredient{slot}": by_slot.get(slot) for slot in SLOTS},
        **{f"strMeasure{slot}": generator.choice(MEASURES) if slot in by_slot else None for slot in SLOTS},
        "dateModified": "2024-01-01 12:00:00",
    }
