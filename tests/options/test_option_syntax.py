from concurrent.futures import ThreadPoolExecutor

import pytest

from podsteps.option_syntax import format_option, use_flag_syntax


@pytest.mark.parametrize(
    ("name", "value", "python", "flag"),
    [
        ("time_zone", None, "`time_zone`", "--time-zone"),
        ("time_zone", "Europe/Oslo", 'time_zone="Europe/Oslo"', "--time-zone Europe/Oslo"),
        ("sheet", "Året 2024", 'sheet="Året 2024"', "--sheet 'Året 2024'"),
        ("quote", "", 'quote=""', "--quote ''"),
        ("header_line", 0, "header_line=0", "--header-line 0"),
        ("header_line", 1, "header_line=1", "--header-line 1"),
        ("allow_empty", True, "allow_empty=True", "--allow-empty"),
        ("partial", False, "partial=False", "--no-partial"),
        ("types", None, "`types`", "--type"),
        (
            "types",
            {"a": "text", "b c": "date"},
            'types={"a": "text", "b c": "date"}',
            "--type a=text --type 'b c=date'",
        ),
        ("key", ("a", "b"), 'key=["a", "b"]', "--key a,b"),
        ("null", ["-", "n a"], 'null=["-", "n a"]', "--null - --null 'n a'"),
        ("checks", {"unique": ["a"]}, 'checks={"unique": ["a"]}', """--checks '{"unique": ["a"]}'"""),
    ],
)
def test_an_option_is_formatted_in_the_syntax_of_the_caller(name, value, python, flag):
    assert format_option(name, value) == python
    with use_flag_syntax():
        assert format_option(name, value) == flag


def test_flag_syntax_applies_to_worker_threads():
    with ThreadPoolExecutor(1) as executor, use_flag_syntax():
        assert executor.submit(format_option, "mode").result() == "--mode"


def test_the_previous_syntax_is_restored_after_an_exception():
    with use_flag_syntax():
        with pytest.raises(KeyError), use_flag_syntax():
            raise KeyError
        assert format_option("mode") == "--mode"
    assert format_option("mode") == "`mode`"
