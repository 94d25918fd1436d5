"""A nested value that may not be read as it was meant gets a message, and its cast settles that."""

import json
import re

import msgpack
import pytest

from test_doubtful_columns import WAYS, warnings_of
from test_saved_files import MANY, read, values_of


def nested(geosieve, values, select, way="file", options="", **more):
    text = "".join(json.dumps({"a": {"b": value, "c": [value]}}) + "\n" for value in values)
    return read(geosieve, text, way, options, f"SELECT {select} AS v FROM", **more)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("path", ["a.b", "a.c[1]"])
def test_numbers_and_text_do_not_sort_together_in_silence(geosieve, path, way):
    values = [9, "10", 8]
    (warning,) = warnings_of(nested(geosieve, values, f"max({path})", way))
    assert f"{path} mixes" in warning and '"10"' in warning
    assert way == "table" or ":2: " in warning
    casts = [*re.findall(r"CAST\(.*?\)", warning), f"{path}::variant"]
    for cast, wanted in zip(casts, [10, "9", "10"], strict=True):
        outcome = nested(geosieve, values, f"max({cast})", way)
        assert (values_of(outcome)[-1], outcome.stderr) == (wanted, "")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM 'in' GROUP BY a.b",
        "SELECT DISTINCT a['b'] FROM 'in'",
        "SELECT max(b) FROM (SELECT a.b FROM 'in')",
        "SELECT 1 FROM 'in' WHERE a.b < a.c",
    ],
)
def test_a_mixture_is_seen_wherever_the_path_stands(geosieve, sql):
    geosieve.write("in", '{"a": {"b": 9, "c": 1}}\n{"a": {"b": "9", "c": 1}}\n')
    (warning,) = warnings_of(geosieve.query(sql))
    assert "a.b mixes" in warning


def test_so_it_is_among_the_elements_of_lists(geosieve):
    (warning,) = warnings_of(nested(geosieve, [9, "10"], "unnest(a.c)"))
    assert ":2: unnest(a.c) mixes" in warning
    outcome = nested(geosieve, [9, "10"], re.findall(r"CAST\(.*? AS \w+\)", warning)[0])
    assert (values_of(outcome), outcome.stderr) == ([9, 10], "")


def test_only_elements_that_are_used_are_watched(geosieve):
    geosieve.write(
        "in", "".join(json.dumps({"n": n, "c": [v]}) + "\n" for n, v in enumerate(["x", 1, "y"]))
    )
    sql = "SELECT max(v) FROM (SELECT n, unnest(c) AS v FROM 'in') WHERE n {}"
    assert geosieve.query(sql.format("= 1")).stderr == ""
    (warning,) = warnings_of(geosieve.query(sql.format("> 0")))
    assert ":3: unnest(c) mixes" in warning and '"y"' in warning


def test_what_converts_its_values_needs_no_warning(geosieve):
    outcome = nested(geosieve, [9, "10", None], "sum(a.b) FILTER (WHERE a.c[1] > 1)")
    assert (values_of(outcome), outcome.stderr) == ([19], "")


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_a_mixture_far_into_the_file_gets_one_warning(geosieve, threads):
    text = '{"a": {"b": 7}}\n' * 2 * MANY + '{"a": {"b": "x"}, "late": 1}\n{"late": "x"}\n'
    select, flags = "SELECT max(a.b), max(late) FROM", ["--threads", threads]
    stderr = read(geosieve, text, select=select, flags=flags).stderr
    assert sorted(re.findall(r": (\S+) mixes", stderr)) == ["a.b", "late"]


@pytest.mark.parametrize("way", ["file", "pipe"])
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (["9", "10"], 10),
        (["2016-10-10", "2016-9-30"], "2016-10-10"),
        (["2016-10-30T02:30:00+02:00", "2016-10-30T02:10:00+01:00"], "2016-10-30T01:10:00Z"),
    ],
)
def test_numbers_and_times_are_not_ordered_as_text_in_silence(geosieve, values, wanted, way):
    (warning,) = warnings_of(nested(geosieve, values, "max(a.b)", way))
    cast = re.findall(r"CAST\(.*?\)", warning)[0]
    outcome = nested(geosieve, values, f"max({cast})", way)
    assert (values_of(outcome)[-1], outcome.stderr) == (wanted, "")
    assert nested(geosieve, values, "a.b", way).stderr == ""


@pytest.mark.parametrize(
    "values",
    [[1, 2.5, None], ["07030", "10001"], ["9", "10", "A"], ["2016-01-31T12:00:00+01:00"] * 2],
)
def test_a_sound_order_gets_no_warning(geosieve, values):
    assert nested(geosieve, values, "max(a.b)").stderr == ""


@pytest.mark.parametrize("form", ["json", "msgpack"])
def test_the_option_null_holds_at_any_depth_but_in_a_geometry(geosieve, form):
    def record(word, number):
        place = {"type": "Point", "coordinates": [-99, 1]}
        return {"a": {"NA": word, "list": [1, number, {"x": word}, [], {}], "place": place}}

    given = record("NA", -99)
    content = msgpack.packb(given) if form == "msgpack" else json.dumps(given) + "\n"
    options = f"null = ['NA', -99], format = '{form}'"
    assert read(geosieve, content, "file", options, "SELECT a FROM").rows == [record(None, None)]
