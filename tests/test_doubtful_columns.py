"""A column that may not be read as it was meant gets a message, and its option settles that."""

import csv
import io
from functools import partial

import pytest

from test_saved_files import MANY, column, read, values_of

WAYS = ["file", "pipe", "table"]
# Enough to fill all that is looked at for types.
EMPTY = [""] * (2 * MANY)


def warnings_of(outcome):
    return [line for line in outcome.stderr.splitlines() if line.startswith("warning")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "code"), [("10001", "07030"), ("10001", '" 07030"'), ("123456789012", "07030")]
)
def test_a_late_code_is_a_bad_value_and_not_a_shorter_number(geosieve, first, code):
    values, select = [first] * MANY + ["0", "-5", "0.0", code], "last(v)"
    outcome = column(geosieve, values, select=select)
    assert (values_of(outcome), outcome.stats["bad_values"]) == ([None], 1)
    assert f"in:{MANY + 5}: " in outcome.stderr and "types = 'v text'" in outcome.stderr
    column(geosieve, values, select=select, flags=["--strict"], status=1)
    for option, wanted in [("types = 'v double'", 7030), ("null = '07030'", None)]:
        outcome = column(geosieve, values, option, select, flags=["--strict"])
        assert (values_of(outcome), outcome.stderr) == ([wanted], "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "code", "delimiter"),
    [
        ("12", "01", ","),
        ("2359", '"0000"', ","),
        ("0.5", "00007", ","),
        ("0,5", "007", ";"),
    ],
)
def test_a_late_month_or_a_code_among_fractions_keeps_its_number(geosieve, first, code, delimiter):
    values, digits = [first] * MANY + ["0", "-5", code, code], code.strip('" ')
    number = int(digits)
    late = partial(column, geosieve, values, select="last(v)", delimiter=delimiter)
    outcome = late()
    assert (values_of(outcome), outcome.stats["bad_values"]) == ([number], 0)
    (warning,) = warnings_of(outcome)
    assert f"in:{MANY + 4}: " in warning and "types = 'v text'" in warning
    assert warning.removeprefix("warning") in late(flags=["--strict"]).stderr
    for option, wanted in [("types = 'v double'", number), (f"null = '{digits}'", None)]:
        outcome = late(option, flags=["--strict"])
        assert (values_of(outcome), warnings_of(outcome)) == ([wanted], [])


@pytest.mark.slow
def test_padded_fractions_coordinates_and_amounts_are_no_codes(geosieve):
    text = "lon,lat,v,n\n" + "1.5,2.5,0.5,0.5\n" * MANY + "007,05,007.5,01\n"
    select = "SELECT max(ST_X(geom)) + max(v) + sum(n) AS v FROM"
    outcome = read(geosieve, text, select=select, flags=["--strict"])
    assert (values_of(outcome), warnings_of(outcome)) == ([7 + 7.5 + MANY / 2 + 1], [])


@pytest.mark.slow
@pytest.mark.parametrize("select", ["sum(v) + min(v)", "min(v) + sum(v)"])
def test_a_late_code_is_a_bad_value_whatever_reads_it_first(geosieve, select):
    outcome = column(geosieve, ["10001"] * MANY + ["07030"], select=select)
    assert (values_of(outcome), outcome.stats["bad_values"]) == ([10001 * (MANY + 1)], 1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("values", [["007", "9", "10"], ["007", "90.5", "180.5"]])
def test_an_early_code_does_not_order_numbers_as_text_in_silence(geosieve, values, way):
    (warning,) = warnings_of(column(geosieve, values, select="max(v)", way=way))
    assert "'v double'" in warning
    for kind, wanted in [("double", max(map(float, values))), ("text", max(values))]:
        outcome = column(geosieve, values, f"types = 'v {kind}'", "max(v)", way=way)
        assert (values_of(outcome)[-1], outcome.stderr) == (wanted, "")


def test_codes_of_one_width_are_in_order(geosieve):
    assert column(geosieve, ["07030", "10001"], select="max(v)").stderr == ""


@pytest.mark.slow
def test_a_table_is_typed_by_far_more_than_a_source(geosieve):
    outcome = column(geosieve, ["10001"] * MANY + ["07030"], select="min(v)", way="table")
    assert (values_of(outcome), outcome.stderr) == (["07030"], "")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "values", [["9", "unknown", "10"], ["unknown", "9", "10"], ["unknown"] * 9 + ["9", "10"]]
)
def test_numbers_and_text_do_not_sort_together_in_silence(geosieve, values, way):
    (warning,) = warnings_of(column(geosieve, values, select="max(v)", way=way))
    assert "column v" in warning and "option null" in warning and "'v text'" in warning
    for option, wanted in [("null = 'unknown'", 10), ("types = 'v text'", "unknown")]:
        outcome = column(geosieve, values, option, "max(v)", way=way)
        assert (values_of(outcome)[-1], outcome.stderr) == (wanted, "")
    assert column(geosieve, values, select="max(k)").stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(EMPTY + ["7"] * 3 * MANY + ["x"] * 3 * MANY, id="empty first"),
        pytest.param(["x"] * 2 * MANY + ["7"] * 6 * MANY, id="text first"),
    ],
)
def test_a_mixture_far_into_the_file_gets_one_warning(geosieve, values, threads):
    outcome = column(geosieve, values, select="max(v)", flags=["--threads", threads])
    (warning,) = warnings_of(outcome)
    assert "types = 'v text'" in warning


@pytest.mark.parametrize("values", [["true", "0"], ["true", "no"], ["1", "false"]])
def test_a_pipe_does_not_keep_spellings_of_truth_apart_in_silence(geosieve, values):
    (warning,) = warnings_of(column(geosieve, values, way="pipe"))
    assert "types = 'v boolean'" in warning
    outcome = column(geosieve, values, "types = 'v boolean'", way="pipe")
    assert (values_of(outcome), outcome.stderr) == ([True, False], "")


def test_each_mixed_column_gets_its_own_warning(geosieve):
    names = [f"c{i}" for i in range(30)]
    text = "".join(",".join(row) + "\n" for row in [names, ["1"] * 30, ["2"] * 30, ["x"] * 30])
    warnings = warnings_of(read(geosieve, text, select="SELECT * FROM"))
    assert sorted(warning.split()[3] for warning in warnings) == sorted(names)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("values", "option", "wanted"),
    [
        (["9", '"10"'], "types = 'v double'", 10),
        (['"2016-9-30"', '"2016-10-1"'], "types = 'v date'", "2016-10-01"),
        (['"13/02/2016"', '"01/03/2016"'], "types = 'v date'", "2016-03-01"),
        (['"12/31/15"', '"01/03/16"'], "time_format = '%m/%d/%y', types = 'v date'", "2016-01-03"),
    ],
)
def test_json_values_do_not_sort_as_text_in_silence(geosieve, values, option, wanted, way):
    text, select = "".join(f'{{"v": {value}}}\n' for value in values), "SELECT max(v) AS v FROM"
    (warning,) = warnings_of(read(geosieve, text, way, select=select))
    assert "types" in warning and option.split(" = ")[1].split(", ")[-1] in warning
    outcome = read(geosieve, text, way, option, select)
    assert (values_of(outcome)[-1], warnings_of(outcome)) == (wanted, [])


def quoted(geosieve, values, sql, options=""):
    geosieve.write("a.json", "".join(f'{{"k": 1, "v": "{value}"}}\n' for value in values))
    return geosieve.query(sql.format(f"'a.json' {options}"))


@pytest.mark.parametrize("values", [["9", "10"], ["-2.5", "-1.5"]])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(v) AS v FROM {} WHERE k = 1",
        "SELECT v FROM {} ORDER BY v DESC LIMIT 1",
        "SELECT last(v ORDER BY v) AS v FROM {}",
        "SELECT max(v) AS v FROM (SELECT v FROM (SELECT * FROM {}))",
    ],
)
def test_numbers_in_quotes_are_not_ordered_as_text_in_silence(geosieve, values, sql):
    (warning,) = warnings_of(quoted(geosieve, values, sql))
    assert "'v double'" in warning
    for kind, wanted in [("double", max(map(float, values))), ("text", max(values))]:
        outcome = quoted(geosieve, values, sql, f"WITH (types = 'v {kind}')")
        assert (values_of(outcome), outcome.stderr) == ([wanted], "")


@pytest.mark.parametrize(
    ("values", "select"),
    [
        (["9", "10"], "avg(v), last(v)"),
        (["10001", "94103"], "max(v)"),
        (["9", "10", "A"], "max(v)"),
    ],
)
def test_numbers_in_quotes_get_no_warning_if_their_order_is_sound(geosieve, values, select):
    assert quoted(geosieve, values, f"SELECT {select} FROM {{}}").stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("late", "option", "wanted"),
    [
        ("31.01.2016", "types = 'v date'", "2016-01-31"),
        ('"1,234"', "thousands = ','", 1234),
        ("NULL", "null = 'NULL'", None),
    ],
)
def test_a_column_that_begins_empty_is_still_looked_at(geosieve, late, option, wanted):
    (warning,) = warnings_of(column(geosieve, [*EMPTY, late], select="max(v)"))
    assert f"in:{len(EMPTY) + 2}: " in warning and option.split()[0] in warning
    outcome = column(geosieve, [*EMPTY, late], option, "max(v)")
    assert (values_of(outcome), outcome.stderr) == ([wanted], "")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("word", ["NA", "NULL", "\\N"])
def test_a_missing_text_is_not_counted_in_silence(geosieve, word, way):
    values = ["a", "-", word, "b"]
    (warning,) = warnings_of(column(geosieve, values, select="count(v)", way=way))
    assert f'"{word}"' in warning and "option null" in warning
    for option, count in [(f"null = '{word}'", 3), ("types = 'v text'", 4)]:
        outcome = column(geosieve, values, option, "count(v)", way=way)
        assert (values_of(outcome)[-1], outcome.stderr) == (count, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "way"),
    [("NA", "pipe"), ("\\N", "pipe")]
    + [(word, "file") for word in ["NA", "\\N", "null", "#N/A", "NaN"]],
)
def test_a_missing_text_far_into_the_file_gets_a_warning(geosieve, word, way):
    values = ["NY", "-", "Nut"] * (MANY // 2) + [word, word]
    (warning,) = warnings_of(column(geosieve, values, select="max(v)", way=way))
    assert f":{len(values)}: " in warning and f'"{word}"' in warning and "option null" in warning
    assert column(geosieve, values, f"null = '{word}'", "max(v)", way=way).stderr == ""


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("number", ["+4930123456", "+491701234567"])
def test_a_telephone_number_does_not_lose_its_plus_in_silence(geosieve, number, way):
    (warning,) = warnings_of(column(geosieve, [number] * 2, way=way))
    assert number in warning and "'v text'" in warning
    for kind, wanted in [("text", number), ("integer", int(number))]:
        outcome = column(geosieve, [number], f"types = 'v {kind}'", way=way)
        assert (values_of(outcome), outcome.stderr) == ([wanted], "")


@pytest.mark.parametrize("sign", ["None", "-"])
def test_a_sign_that_stands_among_numbers_is_doubted_among_text_too(geosieve, sign):
    text, select = f"n,v\n1,a\n{sign},b\n2,{sign}\n", "SELECT count(v) AS v FROM"
    (warning,) = warnings_of(read(geosieve, text, select=select))
    assert f'column v has "{sign}"' in warning and "option null" in warning
    outcome = read(geosieve, text, "file", f"null = '{sign}'", select)
    assert (values_of(outcome), outcome.stderr) == ([2], "")


def test_signed_numbers_are_no_telephone_numbers(geosieve):
    values = ["+5", "+151209296", "+0000012345", "+12345678.901"]
    outcome = column(geosieve, values)
    assert (values_of(outcome), outcome.stderr) == ([float(value) for value in values], "")


@pytest.mark.parametrize(
    "values",
    [["a", "None", "-"], ["K", "Na", "Nan"], ["12A", "7B", "9C", "1D", "3"], ["007", "12", "x"]],
)
def test_ordinary_text_gets_no_warning(geosieve, values):
    outcome = column(geosieve, values)
    assert (values_of(outcome), outcome.stderr) == (values, "")


@pytest.mark.parametrize("way", WAYS)
def test_null_takes_a_list(geosieve, way):
    option, values = "null = ['NA', 'it''s, none', -999]", ["1", "NA", '"it\'s, none"', "-999", "2"]
    outcome = column(geosieve, values, option, way=way, flags=["--strict"])
    assert (values_of(outcome), outcome.stderr) == ([1, None, None, None, 2], "")
    text = '{"v": 1}\n{"v": "NA"}\n{"v": -999}\n'
    assert values_of(read(geosieve, text, way, option, "SELECT v FROM")) == [1, None, None]


def test_a_second_spelling_is_told_of_the_list(geosieve):
    assert "takes a list" in column(geosieve, ["1", "NA", "-"], "null = 'NA'").stderr
    for wrong in ["[]", "['NA',]", "['NA'"]:
        column(geosieve, ["1"], f"null = {wrong}", status=2)


def test_digits_that_a_spreadsheet_has_cut_are_pointed_out(geosieve):
    assert "spreadsheet" in column(geosieve, ["1.45424E+12"]).stderr
    assert column(geosieve, ["1.45424E+12"], "types = 'v double'").stderr == ""
    assert column(geosieve, ["1.454243405E+12", "1.5E+03", "1.5e+12"]).stderr == ""


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_blank_line_in_a_single_column_may_be_null(geosieve, end, way):
    text, select = end.join(["v", "1", "", "2", "", ""]), "SELECT v FROM"
    outcome = read(geosieve, text, way, select=select)
    (warning,) = warnings_of(outcome)
    assert values_of(outcome) == [1, 2] and ":3: " in warning and "empty_rows" in warning
    for choice, wanted in [("skip", [1, 2]), ("keep", [1, None, 2, None])]:
        outcome = read(geosieve, text, way, f"empty_rows = '{choice}'", select)
        assert (values_of(outcome), outcome.stderr) == (wanted, "")


def test_rows_of_empty_fields_can_be_kept_but_blank_lines_are_none(geosieve):
    outcome = read(geosieve, "k,v\na,1\n\n,\nb,2\n", "file", "empty_rows = 'keep'", "SELECT v FROM")
    assert values_of(outcome) == [1, None, 2]


def test_the_header_of_a_followed_column_leaves_no_blank_line(geosieve):
    geosieve.write("a.csv", "v\r\n1\r\n\r\n2\r\n")
    sql = "SELECT v FROM 'a.csv' WITH (follow = true, empty_rows = 'keep') LIMIT 3"
    assert values_of(geosieve.query(sql)) == [1, None, 2]


def test_lone_quotes_in_a_single_column_may_be_null(geosieve):
    out = io.StringIO()
    csv.writer(out).writerows([["v"], ["a"], [None], ["b"]])
    assert "null = ''" in read(geosieve, out.getvalue(), select="SELECT v FROM").stderr
    outcome = read(geosieve, out.getvalue(), "file", "null = ''", "SELECT v FROM")
    assert (values_of(outcome), outcome.stderr) == (["a", None, "b"], "")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("first", ["true", "1.5", "2016-01-31"])
def test_empty_quotes_among_other_values_than_text_are_null(geosieve, first, way):
    outcome = read(geosieve, f'v\n{first}\n""\n', way, select="SELECT v IS NULL AS v FROM")
    assert (values_of(outcome), warnings_of(outcome)) == ([False, True], [])


@pytest.mark.parametrize(("way", "full"), [("pipe", 1), ("file", 300)])
def test_empty_quotes_after_the_first_lines_may_be_null(geosieve, way, full):
    out, select = io.StringIO(), "SELECT count(v) AS v FROM"
    rows = [["n", "v"], *[[1.5, "x"]] * full, ["", ""], [2, "y"]]
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    (warning,) = warnings_of(read(geosieve, out.getvalue(), way, select=select))
    assert f":{full + 2}: " in warning and "null = ''" in warning
    for option, count in [("null = ''", full + 1), ("types = 'v text'", full + 2)]:
        outcome = read(geosieve, out.getvalue(), way, option, select)
        assert (values_of(outcome)[-1], outcome.stderr) == (count, "")


@pytest.mark.parametrize("way", ["file", "gzip", "pipe"])
@pytest.mark.parametrize("line", ["{}", '"k",{}', '{{"v": {}}}'])
def test_any_line_end_is_read_wherever_the_bytes_are_cut(geosieve, line, way):
    ends = ["\n", "\r", "\r\n"]
    text = "" if "v" in line else line.format("v") + "\n"
    text += "".join(line.format(n) + ends[n % 3] for n in range(MANY))
    select = "SELECT sum(v) AS v FROM"
    if "v" not in line:
        assert "line_ends = 'any'" in read(geosieve, text, way, select=select).stderr
    outcome = read(geosieve, text, way, "line_ends = 'any'", select)
    assert (values_of(outcome)[-1], outcome.stderr) == (sum(range(MANY)), "")


def test_empty_quotes_among_bare_numbers_show_how_null_is_written(geosieve):
    out, select = io.StringIO(), "SELECT v FROM"
    rows = [["n", "v"], [1.5, ""], ["", "x"], [2, "y"]]
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    assert values_of(read(geosieve, out.getvalue(), select=select)) == [None, "x", "y"]
    assert values_of(read(geosieve, '"n","v"\n1,""\n2,""\n', select=select)) == [None, None]
    assert values_of(read(geosieve, '"n","v"\n1.5,""\n,"x"\n', select=select)) == ["", "x"]


@pytest.mark.parametrize("time", ["01/31/16 12:30", "31. Mai 2016", "31.1.2016 12.30.05"])
def test_a_pipe_does_not_go_by_arrival_in_silence_beside_its_own_times(geosieve, time):
    (warning,) = warnings_of(column(geosieve, [time], select="event_time", way="pipe"))
    assert "arrival" in warning and "time_format" in warning


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("k,time\na,\nb,2016-01-31 00:00\n", "time = 'time'"),
        ('{"ts": null}\n{"ts": "2016-01-31T00:00Z"}\n', "time = 'ts'"),
        ("k,date\na,20160131\n", "time = 'date', time_format = '%Y%m%d'"),
        ('{"at": "01/31/16"}\n', "time_format = '%m/%d/%y'"),
    ],
)
def test_nor_beside_times_that_its_first_record_hides(geosieve, text, option):
    select = "SELECT event_time AS v FROM"
    (warning,) = warnings_of(read(geosieve, text, "pipe", select=select))
    assert "arrival" in warning and option.split()[0] in warning
    outcome = read(geosieve, text, "pipe", option, select)
    assert (values_of(outcome)[-1], warnings_of(outcome)) == ("2016-01-31T00:00:00Z", [])


@pytest.mark.parametrize("text", ['{"v": 1}\n', '[\n  {"v": 1}\n]\n'])
def test_json_under_the_name_of_csv_gets_its_option(geosieve, text):
    geosieve.write("a.csv", text)
    assert "format = 'json'" in geosieve.query("SELECT v FROM 'a.csv'", status=1).stderr
    assert geosieve.rows("SELECT v FROM 'a.csv' WITH (format = 'json')") == [{"v": 1}]


def test_a_mark_outweighs_the_code_page_of_other_files(geosieve):
    for number, encoding in enumerate(["cp1252", "utf-8-sig", "utf-16"]):
        geosieve.write(f"{number}.csv", "k,v\na,Zoë\n".encode(encoding))
    sql = "SELECT v FROM '*.csv' WITH (encoding = 'windows-1252')"
    outcome = geosieve.query(sql)
    assert (values_of(outcome), outcome.stderr) == (["Zoë"] * 3, "")
    geosieve.write("3.csv", "k,v\na,Zoë\n")
    assert "3.csv: it looks like UTF-8" in geosieve.query(sql).stderr


@pytest.mark.parametrize("way", WAYS)
def test_row_numbers_without_a_name_shift_no_column(geosieve, way):
    text = '"v"\t"name"\n"1"\t7\t"x"\n"2"\t8\t\n'
    assert read(geosieve, text, way, select="SELECT * FROM").rows == [
        {"column1": 1, "v": 7, "name": "x"},
        {"column1": 2, "v": 8, "name": None},
    ]
