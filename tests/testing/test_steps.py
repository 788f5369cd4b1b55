"""The `steps` fixture calls each image's functions in that image's environment."""

import inspect
import os
import shutil
import signal
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import httpx
import pandas as pd
import pyarrow as pa
import pytest

from podsteps import Connection, Secret, Skip
from podsteps.sources.dataframes import from_pandas, to_pandas
from podsteps.testing.steps.process import StepModules

pytestmark = pytest.mark.xdist_group("steps")

ORDERS = pa.table({"quantity": [3, None], "price": [Decimal("0.10"), Decimal("2.55")]})


@pytest.fixture(scope="module")
def project(tmp_path_factory, project_root):
    root = shutil.copytree(Path(__file__).with_name("project"), tmp_path_factory.mktemp("steps") / "project")
    # With the same requirements, the image shares the environment that `make setup` has built.
    for path in project_root.glob("images/sales/requirements.*"):
        shutil.copy(path, root / "images/weather")
    return root


@pytest.fixture(scope="module")
def steps(project, tmp_path_factory):
    with closing(StepModules(project, tmp_path_factory.mktemp("state"))) as modules:
        yield modules


@pytest.fixture
def weather(steps):
    return steps("weather")


def test_each_image_has_its_own_sibling_modules(steps):
    assert (steps("weather").HELPERS_NAME, steps("numerals").HELPERS_NAME) == ("weather", "numerals")
    assert not {"helpers", "steps"} & sys.modules.keys()


def test_each_image_has_only_its_own_packages(steps):
    assert find_spec("roman") is None
    assert steps("numerals").parse_numeral("XIV") == 14
    assert steps("numerals").get_tabulate_version() == "0.9.0" != version("tabulate")
    with pytest.raises(TypeError, match="images/numerals: No module named 'pandas'"):
        steps("numerals").echo(pd.Series([1]))


def test_an_image_without_pandas_receives_a_dataframe_as_a_table(steps):
    assert steps("numerals").echo({"orders": to_pandas(ORDERS)})["orders"].to_pydict() == ORDERS.to_pydict()


def test_an_unknown_image_fails_the_test(steps):
    with pytest.raises(pytest.fail.Exception, match="Did you mean 'weather'"):
        steps("wether")


def test_lib_is_importable_under_both_names(weather):
    assert [temperature.celsius for temperature in weather.get_temperatures()] == [1, 2]


def test_one_process_serves_every_call(steps):
    assert steps("weather").os.getpid() == steps("weather").os.getpid() != os.getpid()


def test_constants_and_private_functions_are_accessible(weather):
    assert (weather.LIMIT, weather._double(4), weather.LOCK.locked()) == (3, 8, False)
    assert weather.Skip is Skip
    assert not hasattr(weather, "missing")
    assert "get_limit" in dir(weather)
    assert str(inspect.signature(weather.get_limit)) == "(offset: int = 0) -> int"


def test_an_imported_function_also_runs_in_the_image(steps):
    assert steps("weather").os.getppid() == os.getpid()


def test_monkeypatch_sets_and_restores_a_constant(steps, weather):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps("numerals"), "HELPERS_NAME", "patched")
    assert steps("numerals").HELPERS_NAME == "numerals"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weather, "LIMIT", 10)
        assert weather.get_limit(offset=1) == 11
    assert weather.get_limit() == 3


@pytest.mark.parametrize(
    "value",
    [
        ORDERS,
        ORDERS.to_batches()[0],
        Path("data/a.csv"),
        Connection("shop", "postgresql://127.0.0.1/shop", "user", "password", {"key": "value"}),
        Secret("value"),
        {"day": date(2024, 3, 1), "amounts": [Decimal("0.001"), None]},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_type_in_both_directions(weather, value):
    result = weather.echo(value)
    assert (result, type(result), weather.get_type_name(value)) == (value, type(value), type(value).__name__)


def test_a_dataframe_keeps_its_exact_dtypes(weather):
    orders = to_pandas(ORDERS.append_column("day", pa.array([date(2024, 3, 1), None])))
    pd.testing.assert_frame_equal(weather.echo(orders), orders)
    assert from_pandas(weather.add_revenue(orders))["revenue"].to_pylist() == [Decimal("0.30"), None]


@pytest.mark.parametrize("table", [ORDERS, ORDERS.schema.empty_table()], ids=["rows", "empty"])
def test_a_reader_passes_in_both_directions_and_between_images(steps, weather, table):
    assert weather.get_type_name(table.to_reader()) == "RecordBatchReader"
    result = steps("numerals").echo({"orders": weather.echo(weather.echo(table.to_reader()))})["orders"]
    assert isinstance(result, pa.RecordBatchReader)
    assert result.read_all() == table


def test_a_generator_passes_in_both_directions(weather):
    result = weather.echo(2 * number for number in weather.echo(iter([1, 2])))
    assert inspect.isgenerator(result)
    assert list(result) == [2, 4]


def test_a_returned_generator_is_lazy_and_is_closed_when_released(weather):
    numbers = weather.generate_numbers()
    assert weather.EVENTS == []
    assert list(islice(numbers, 2)) == [0, 1]
    numbers.close()
    assert weather.EVENTS == [0, 1, "closed"]


def test_a_stream_raises_its_error_after_its_last_item(weather):
    reader = weather.read_until_failure()
    assert reader.read_next_batch().num_rows == 1
    with pytest.raises(Skip, match="second batch"):
        reader.read_next_batch()
    assert weather.count_until_failure(weather.read_until_failure()) == (1, "The second batch is missing.")


def test_an_instance_of_an_images_class_is_a_proxy(steps, weather):
    reading = weather.get_readings()["latest"]
    assert (reading.town, repr(reading)) == ("Bergen", "Reading(town='Bergen', celsius=2)")
    assert reading == weather.Reading("Bergen", celsius=2) != weather.Reading("Porto", 2)
    assert isinstance(reading, weather.Reading)
    assert weather.get_type_name(reading) == "Reading"
    with pytest.raises(TypeError, match="only images/weather has"):
        steps("numerals").echo(reading)


def test_a_function_of_the_test_is_rejected(weather):
    with pytest.raises(TypeError, match="Cannot send an argument to the process of images/weather"):
        weather.echo(lambda: 1)


def test_an_exception_keeps_its_type_and_shows_the_steps_traceback(weather, project):
    with pytest.raises(Skip, match=r"^No readings\.$") as failure:
        weather.raise_error("skip")
    assert failure.type is Skip
    report = str(failure.getrepr())
    assert f'File "{project}/images/weather/steps.py", line ' in report
    assert "in raise_error" in report


def test_an_exception_class_of_the_image_keeps_its_name_bases_and_attributes(weather):
    with pytest.raises(Skip) as failure:
        weather.raise_error("subclass")
    assert failure.type is weather.NoReadingsError
    with pytest.raises(ValueError, match=r"^Sensor 7 is offline\.$") as failure:
        weather.raise_error("sibling")
    assert (failure.typename, failure.value.sensor) == ("SensorError", 7)
    assert "raise_error" in str(failure.value.__cause__)


def test_an_exception_of_a_package_that_only_the_image_has_can_be_expected(steps):
    numerals = steps("numerals")
    with pytest.raises(numerals.roman.RomanError, match="IIX") as failure:
        numerals.parse_numeral("IIX")
    assert failure.typename == "InvalidRomanNumeralError"


def test_an_exception_that_pickle_cannot_copy_keeps_its_type(weather):
    with pytest.raises(httpx.HTTPStatusError, match="Not found") as failure:
        weather.raise_error("http")
    assert (failure.type, failure.value.response.status_code) == (httpx.HTTPStatusError, 404)
    with pytest.raises(ValueError, match="unlocked"):
        weather.raise_error("lock")
    with pytest.raises(SystemExit, match="3"):
        weather.raise_error("exit")


def test_output_reaches_capsys_once(weather, capsys):
    for _ in range(2):
        weather.print_output()
        assert capsys.readouterr() == ("é on stdout\nfrom a subprocess\n", "on stderr\n")


def test_each_call_has_the_current_variables_and_working_directory(weather, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEATHER_TOWN", "Porto")
        patch.chdir(tmp_path)
        assert weather.get_context() == ("Porto", tmp_path)
    assert weather.get_context() == (None, Path.cwd())


@pytest.mark.parametrize(
    ("name", "message"),
    [("exit_process", r"exited with code 7 .*\nlast message"), ("kill_process", "was killed by signal 9")],
)
def test_a_crash_fails_the_test_and_the_process_restarts(weather, name, message):
    get_limit, reading = weather.get_limit, weather.Reading("Bergen", 2)
    with pytest.raises(pytest.fail.Exception, match=f"images/weather {message}"):
        getattr(weather, name)()
    assert (get_limit(), weather.LIMIT) == (3, 3)
    with pytest.raises(ReferenceError, match="has exited"):
        weather.echo(reading)


def test_an_interrupted_call_does_not_affect_the_next(weather):
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            weather.interrupt_caller(os.getpid())
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert weather.echo(1) == 1
