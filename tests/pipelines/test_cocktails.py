import json

import pytest

from podsteps import Connection, PermanentError
from podsteps.demo.drinks import generate_drinks
from podsteps.demo.services import serve

pytestmark = pytest.mark.xdist_group("pipelines")

DRINK = {
    "idDrink": "17",
    "strDrink": 'Gin, "Tonic" & {{ 7 * 7 }}\'s',
    "strCategory": "Cocktail",
    "strAlcoholic": "Alcoholic",
    "strGlass": "Highball glass",
}
RECIPES = """
    select str_drink, ingredient, measure from cocktails.drinks join cocktails.ingredients using (id_drink)
    order by id_drink, position
"""


@pytest.fixture
def drinks_environment(tmp_path):
    """Return the environment variables with which the demo API serves only the given drinks."""

    def write_drinks(*drinks):
        (tmp_path / "drinks.json").write_text(json.dumps({"drinks": drinks}))
        return {"PODSTEPS_DEMO_DRINKS": tmp_path / "drinks.json"}

    return write_drinks


def test_the_same_drink_twice_is_stored_once_and_unchanged(run, drinks_environment, warehouse):
    for _ in range(2):
        assert run("cocktail_api_dag", environment=drinks_environment(DRINK)).state == "success"
        assert warehouse.query("select * from cocktail") == [(17, *list(DRINK.values())[1:])]


def test_an_incomplete_drink_is_rejected_with_its_missing_fields(run, drinks_environment, warehouse):
    incomplete = {"idDrink": "17", "strDrink": "Gin", "strCategory": None, "strAlcoholic": "Alcoholic"}
    result = run("cocktail_api_dag", environment=drinks_environment(incomplete))
    assert result.state == "failed"
    assert "is missing strCategory, strGlass." in result.task("fetch_cocktail")["error"]
    assert warehouse.query("select * from cocktail") == []


def test_an_id_must_be_an_integer(steps):
    with pytest.raises(PermanentError, match=r"idDrink is '1\.5'"):
        steps("cocktails").fetch_cocktail(DRINK | {"idDrink": "1.5"})


def test_a_later_sweep_updates_recipes_and_deletes_no_drink(run, drinks_environment, warehouse):
    first_run = run("cocktail_catalogue")
    assert first_run.state == "success"
    assert [task["map_index"] for task in first_run.tasks if task["task_id"] == "sweep"] == [0, 1, 2]
    assert warehouse.query("select count(*) from cocktails.drinks") == [(len(generate_drinks()),)]
    before = warehouse.query(RECIPES)

    changed = DRINK | {"idDrink": generate_drinks()[0]["idDrink"], "strDrink": "404"}
    changed |= {"strIngredient1": "Lime", "strMeasure1": "1 oz ", "strIngredient2": " "}
    assert (
        run("cocktail_catalogue", characters="44z", environment=drinks_environment(changed)).state
        == "success"
    )
    assert warehouse.query(RECIPES) == [("404", "Lime", "1 oz"), *(row for row in before if row[0] != "404")]


def test_a_sweep_without_matches_gathers_empty_tables(steps, tmp_path):
    cocktails = steps("cocktails")
    with serve(tmp_path) as demo:
        recipes = cocktails.sweep("x9", Connection("cocktail_api", f"{demo.api_url}/api/json/v1/1/"))
    shapes = {name: table.shape for name, table in cocktails.gather(recipes).items()}
    assert shapes == {"drinks": (0, 5), "ingredients": (0, 4)}
