"""Files as people save them give the clean file's rows, or a message that names the option."""

import csv
import gzip
import io
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from servers import running

NAMES = ["at", "lon", "lat", "name", "fare"]
START = datetime(2016, 1, 31, 12, 30, 5)
RECORDS = [
    (START, -73.98, 40.75, "Zoë", 1234.5),
    (START + timedelta(hours=5), -74.25, 40.5, "two\nlines; and, more", -12.25),
    (START + timedelta(days=1), -73.5, 41.125, "Ann", 2345678.75),
]
SELECT = "SELECT event_time, ST_X(geom) AS lon, ST_Y(geom) AS lat, name, fare FROM"
WANTED = [
    dict(zip(["event_time", *NAMES[1:]], (f"{at.isoformat()}Z", *rest), strict=True))
    for at, *rest in RECORDS
]
# More than is looked at for types, and more than one chunk.
MANY = 60_000


def save(number=str, time=str, names=NAMES, above=(), below=(), last=(), end="\n", **dialect):
    """The records as a CSV file, with other rows above and below the header and at the end."""
    records = [
        (time(at), number(x), number(y), name, number(fare)) for at, x, y, name, fare in RECORDS
    ]
    lines = []
    for row in [*above, names, *below, *records, *last]:
        out = io.StringIO()
        csv.writer(out, **dialect).writerow(row)
        lines.append(out.getvalue()[:-2] + end)
    return "".join(lines)


def respell(signs, others):
    return lambda number: f"{number:,}".translate(str.maketrans(signs, others))


def spelt(pattern):
    return lambda time: time.strftime(pattern)


def since_1970(per_second):
    return lambda time: int(time.replace(tzinfo=UTC).timestamp()) * per_second


def serial(time):
    return f"{(time - datetime(1899, 12, 30)) / timedelta(days=1):.5f}"


def read(geosieve, content, way="file", options="", select=SELECT, flags=(), status=0):
    content = content.encode() if isinstance(content, str) else content
    geosieve.write("in", gzip.compress(content) if way == "gzip" else content)
    source = "'-'" if way == "pipe" else "'in'"
    source += f" WITH ({options})" if options else ""
    sql = f"{select} {source}"
    if way == "table":
        sql = f"CREATE TABLE t FROM {source}; {select} t"
    return geosieve.query(sql, *flags, stdin=content if way == "pipe" else b"", status=status)


FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SAME = {
    "clean": save(),
    "bom": save().encode("utf-8-sig"),
    "utf-16": save(delimiter="\t", end="\r\n").encode("utf-16"),
    "cr": save(end="\r"),
    "cr cr lf": save(end="\r\r\n"),
    "lf then crlf": save(end="\r\n").replace("\r\n", "\n", 1),
    "no last line end": save()[:-1],
    "blank lines": save(below=[[]], last=[[], []]),
    "all quoted": save(quoting=csv.QUOTE_ALL),
    "header spaces": save(names=[" at", "LON ", "Lat\u00a0", "\u200bNAME", "Fare"]),
    "decimal commas": save(lambda n: str(n).replace(".", ","), delimiter=";"),
    "with exponents": save(lambda n: f"{n:.8E}".replace(".", ","), delimiter=";"),
    "1.234,5": save(respell(",.", ".,"), delimiter=";"),
    "1 234,5": save(respell(",.", "\u202f,"), delimiter=";"),
    "1,234.5": save(respell("", "")),
    "1'234.5": save(respell(",", "\u2019"), delimiter=";"),
    "minus sign": save(lambda n: str(n).replace("-", "\u2212")),
    "full width": save(lambda n: str(n).translate(FULL_WIDTH)),
    "no-break spaces": save(lambda n: f"{n}\u00a0"),
    "title": save(above=[["Trips"], []]),
    "padded titles": save(above=[["Trips", *[""] * 4], [""] * 5, ["By", "me", *[""] * 3]]),
    "sep line": "sep=;\n" + save(lambda n: str(n).replace(".", ","), delimiter=";"),
    "quoted comments": save(above=[["# one"], ["# two"]], quoting=csv.QUOTE_ALL),
    "quoted titles": save(above=[["Trips"], ["By", "me"]], delimiter=";", quoting=csv.QUOTE_ALL),
    "spaces, and a last comma": "".join(
        ", ".join(map(str, [at, x, y, f'"{name}"' if "," in name else name, fare])) + ",\n"
        for at, x, y, name, fare in [NAMES, *RECORDS]
    ).replace(', "', ',"'),
    "comments": "# one\n# two\n" + save(),
    "day first": save(time=spelt("%d/%m/%Y %H:%M:%S")),
    "month first": save(time=spelt("%m/%d/%Y %I:%M:%S\u202f%p")),
    "points": save(time=spelt("%d.%m.%Y %H:%M:%S")),
    "month name": save(time=spelt("%d-%b-%Y %H:%M:%S")),
    "ordinal": save(time=spelt("%B %dst, %Y %H:%M:%S")),
    "ctime": save(time=datetime.ctime),
    "date(1)": save(time=spelt("%a %b %d %H:%M:%S UTC %Y")),
    "czech": save(time=spelt("%d. %m. %Y %H:%M:%S")),
    "hungarian": save(time=spelt("%Y. %m. %d. %H:%M:%S")),
    "spanish": save(time=spelt("%d/%m/%Y %I:%M:%S p. m.")),
    "javascript": save(time=spelt("%a %b %d %Y %H:%M:%S GMT+0000 (Greenwich Mean Time)")),
    "java": save(time=spelt("%Y-%m-%dT%H:%M:%S+00:00[Europe/London]")),
    "go": save(time=spelt("%Y-%m-%d %H:%M:%S +0000 UTC")),
    "epoch with a comma": save(
        lambda n: str(n).replace(".", ","),
        lambda time: f"{since_1970(1)(time)},0",
        ["time", *NAMES[1:]],
        delimiter=";",
    ),
    "cr, but lf last": save(end="\r")[:-1] + "\n",
    "japanese": save(time=spelt("%Y年%m月%d日 %H:%M:%S")),
    **{
        f"epoch {10**power}": save(time=since_1970(10**power), names=["time", *NAMES[1:]])
        for power in (0, 3, 6, 9)
    },
}


@pytest.mark.parametrize("way", ["file", "pipe"])
@pytest.mark.parametrize("name", SAME)
def test_a_common_way_of_saving_needs_no_option(geosieve, name, way):
    outcome = read(geosieve, SAME[name], way)
    assert outcome.rows == WANTED
    assert "warning" not in outcome.stderr


@pytest.mark.parametrize("way", ["gzip", "table"])
@pytest.mark.parametrize("name", ["utf-16", "1.234,5", "padded titles"])
def test_so_it_is_in_a_table_and_under_compression(geosieve, name, way):
    assert read(geosieve, SAME[name], way).rows == WANTED


UNITS = ["UTC", "degrees_east", "degrees_north", "", "USD"]
TOTAL = ["Total", "", "", "", "2346901"]
# The file, and the option that its message must name.
SETTLED = {
    "windows-1252": (save().encode("cp1252"), "encoding = 'windows-1252'"),
    "brackets": (save(lambda n: f"({-n})" if n < 0 else n), "negative = 'brackets'"),
    "trailing minus": (save(lambda n: f"{-n}-" if n < 0 else n), "negative = 'trailing'"),
    "quoted commas": (save(lambda n: str(n).replace(".", ",")), "decimal = ','"),
    "units": (save(below=[UNITS]), "units_row = true"),
    "underlined": (save(below=[["---"] * 5]), "units_row = true"),
    "totals": (save(last=[TOTAL, []]), "total_rows = true"),
    "quoted totals": (save(last=[TOTAL], quoting=csv.QUOTE_ALL), "total_rows = true"),
    "unnamed totals": (save(last=[["", *TOTAL[1:]]]), "total_rows = true"),
    "footnote": (save(last=[["Source: TLC", *[""] * 4]]), "total_rows = true"),
    "empty row": (save(last=[[""] * 5]), "empty_rows = 'skip'"),
    "quoted empty row": (save(below=[[""] * 5], quoting=csv.QUOTE_ALL), "empty_rows = 'skip'"),
    "mixed line ends": (save().replace("1234.5\n", "1234.5\r"), "line_ends = 'any'"),
    "serials with commas": (
        save(
            lambda n: str(n).replace(".", ","),
            lambda time: serial(time).replace(".", ","),
            ["Datum", *NAMES[1:]],
            delimiter=";",
        ),
        "time_format = 'spreadsheet'",
    ),
    "serials": (save(time=serial, names=["Date", *NAMES[1:]]), "time_format = 'spreadsheet'"),
}


@pytest.mark.parametrize("way", ["file", "pipe"])
@pytest.mark.parametrize("name", SETTLED)
def test_a_warning_names_the_option_that_settles_it(geosieve, name, way):
    content, option = SETTLED[name]
    warnings = re.findall("warning: .*", read(geosieve, content, way).stderr)
    assert any(option in warning for warning in warnings)
    outcome = read(geosieve, content, way, option)
    assert outcome.rows == WANTED
    assert "warning" not in outcome.stderr


@pytest.mark.parametrize("name", ["units", "underlined", "totals", "quoted totals", "serials"])
def test_what_is_sure_enough_is_right_without_the_option(geosieve, name):
    assert read(geosieve, SETTLED[name][0]).rows == WANTED


@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be"])
@pytest.mark.parametrize("text", ["a,b\n1,2\n", '{"a": 1, "b": 2}\n'])
def test_utf16_without_a_mark_is_named(geosieve, text, encoding):
    content, option = text.encode(encoding), f"encoding = '{encoding}'"
    assert option in read(geosieve, content, select="SELECT * FROM", status=1).stderr
    assert read(geosieve, content, "file", option, "SELECT * FROM").rows == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("way", ["file", "pipe", "table"])
def test_json_from_windows_is_read(geosieve, encoding, way):
    point = {"type": "Point", "coordinates": [1, 2]}
    feature = {"type": "Feature", "properties": {"name": "Zoë"}, "geometry": point}
    collection = json.dumps({"type": "FeatureCollection", "features": [feature]}, indent=2)
    for text in (collection, json.dumps({"name": "Zoë", "geom": point}, ensure_ascii=False) + "\n"):
        content = text.replace("\n", "\r\n").encode(encoding)
        rows = read(geosieve, content, way, select="SELECT name, geom FROM").rows
        assert rows == [{"name": "Zoë", "geom": point}]


def column(geosieve, values, options="", select="v", delimiter=",", **more):
    text = "".join(f"k{delimiter}{value}\n" for value in ["v", *values])
    return read(geosieve, text, options=options, select=f"SELECT {select} AS v FROM", **more)


def values_of(outcome):
    return [row["v"] for row in outcome.rows]


@pytest.mark.parametrize(
    ("values", "delimiter", "option"),
    [
        (['"1,234"', '"12,000"', '"2,345,678"'], ",", "thousands = ','"),
        (["1.234", "12.000", "2.345.678"], ";", "thousands = '.'"),
        (["1 234", "12\u00a0000", "2 345 678"], ";", "thousands = ' '"),
        (["1'234", "12'000", "2'345'678"], ",", "thousands = ''''"),
    ],
)
def test_whole_numbers_in_groups_need_the_option(geosieve, values, delimiter, option):
    assert option in column(geosieve, values, delimiter=delimiter).stderr
    outcome = column(geosieve, values, option, delimiter=delimiter)
    assert (values_of(outcome), outcome.stderr) == ([1234, 12000, 2345678], "")


def test_groups_must_be_of_three(geosieve):
    values = ["1,23", "1234,567", "0,123", ",123", "1,234,", "1,234 567", "1,234.5.6"]
    quoted = [f'"{value}"' for value in values]
    assert values_of(column(geosieve, quoted, "thousands = ','")) == values


def test_a_number_that_could_be_a_thousand_times_larger_is_not_read_in_silence(geosieve):
    stderr = column(geosieve, ["7", "12.000"], delimiter=";").stderr
    assert 'in:3: "12.000"' in stderr and "decimal = '.' or thousands = '.'" in stderr
    assert column(geosieve, ["7", "12.000"], "decimal = '.'", delimiter=";").stderr == ""
    assert column(geosieve, ["7.5", "12.000"], delimiter=";").stderr == ""
    clash = column(geosieve, ["1"], "decimal = ',', thousands = ','", status=2)
    assert "must differ" in clash.stderr


@pytest.mark.parametrize("way", ["file", "pipe"])
def test_the_first_decimal_comma_may_come_late(geosieve, way):
    outcome = column(geosieve, ["1"] * MANY + ["2,5"], select="sum(v)", delimiter=";", way=way)
    assert values_of(outcome)[-1] == MANY + 2.5
    assert outcome.stderr == ""


@pytest.mark.parametrize(("value", "unit"), [("$4.5", "$"), ("4.5 km", "km"), ("4.5%", "%")])
def test_numbers_with_units_get_the_cast_that_reads_them(geosieve, value, unit):
    (cast,) = re.findall(r"CAST\(.* AS double\)", column(geosieve, [value]).stderr)
    assert f"'{unit}'" in cast
    outcome = column(geosieve, [value], "types = 'v text'", cast.replace("...", "v"))
    assert (values_of(outcome), outcome.stderr) == ([4.5], "")


@pytest.mark.parametrize(
    "values", [["12A", "7B"], ["1.2.10", "1.3.11"], ["10.0.0.1"], ["555-1234"], ["5 Main St"]]
)
def test_text_that_begins_with_digits_is_left_in_peace(geosieve, values):
    outcome = column(geosieve, values)
    assert (values_of(outcome), outcome.stderr) == (values, "")


@pytest.mark.parametrize("way", ["file", "pipe"])
@pytest.mark.parametrize("missing", ["NA", "n/a", "NULL", "NaN", "#N/A", "#DIV/0!", "<NA>", "--"])
def test_a_missing_number_is_never_the_greatest(geosieve, missing, way):
    outcome = column(geosieve, ["7", missing, "12"], select="max(v)", way=way)
    assert values_of(outcome)[-1] == 12
    assert "option null" in outcome.stderr


def test_a_pipe_that_begins_with_a_missing_value_says_so(geosieve):
    assert "option null" in column(geosieve, ["NA", "7"], way="pipe").stderr
    assert values_of(column(geosieve, ["NA", "7"], "null = 'NA'", way="pipe")) == [None, 7]


def test_empty_quotes_are_missing_where_all_is_quoted(geosieve):
    text, select = '"n","v"\n"1",""\n"2","x"\n', "SELECT count(v) AS v FROM"
    assert values_of(read(geosieve, text, select=select)) == [1]
    assert values_of(read(geosieve, text, options="types = 'v text'", select=select)) == [2]


@pytest.mark.parametrize("late", ["12A", "07030"])
def test_a_late_value_of_another_type_is_not_hidden_by_other_findings(geosieve, late):
    text = "k,v\n" + "k,NA\n,\n" * 25 + "k,10001\n" * MANY + f"last,{late}\n"
    select = "SELECT last(v) AS v FROM"
    stderr = read(geosieve, text, select=select).stderr
    assert re.search(f"in:{MANY + 52}: .*\"{late}\".*types = 'v text'", stderr)
    assert values_of(read(geosieve, text, "file", "types = 'v text'", select)) == [late]


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        ("1/31/16 12:30", "%m/%d/%y %H:%M"),
        ("31.01.16 12.30", "%d.%m.%y %H.%M"),
        ("31-JAN-16 12.30.00.000000 PM", "%d-%b-%y %I.%M.%S.%f %p"),
        ("Sun 31/01/2016 12h30", "%a %d/%m/%Y %Hh%M"),
        ("20160131 12:30", "%Y%m%d %H:%M"),
        ("31-Jan-16 12:30", "%d-%b-%y %H:%M"),
        ("2016-01-31 12:30 EST", "%Y-%m-%d %H:%M EST"),
    ],
)
def test_times_that_need_a_format_are_not_compared_as_text_in_silence(geosieve, value, pattern):
    assert "time_format" in column(geosieve, [value], select="max(v)").stderr
    assert "time_format" in column(geosieve, [value], "time = 'v'", "event_time").stderr
    outcome = column(geosieve, [value], f"time_format = '{pattern}'")
    assert (values_of(outcome), outcome.stderr) == (["2016-01-31T12:30:00Z"], "")


def test_dates_with_points_do_not_pass_over_a_stated_order_in_silence(geosieve):
    option = "time_format = '%m.%d.%Y'"
    assert option in column(geosieve, ["01.02.2016"], "date_order = 'mdy'").stderr
    outcome = column(geosieve, ["01.02.2016"], f"date_order = 'mdy', {option}")
    assert (values_of(outcome), outcome.stderr) == (["2016-01-02T00:00:00Z"], "")


def test_a_spreadsheets_days_are_local_time(geosieve):
    options = "time_format = 'spreadsheet', timezone = 'Europe/Paris', types = 'v timestamp'"
    outcome = column(geosieve, ["42400.5", "42552.500002894", "60"], options)
    assert values_of(outcome) == ["2016-01-31T11:00:00Z", "2016-07-01T10:00:00.250Z", None]
    outcome = column(geosieve, ["42400.9"], "time_format = 'spreadsheet', types = 'v date'")
    assert values_of(outcome) == ["2016-01-31"]


def test_a_number_that_may_be_days_or_seconds_gets_a_warning(geosieve):
    outcome = column(geosieve, ["43200"], "time = 'v'", "event_time")
    assert values_of(outcome) == ["1970-01-01T12:00:00Z"]
    assert "time_format = 'spreadsheet' or 'epoch_s'" in outcome.stderr


def test_seconds_among_milliseconds_do_not_become_1970(geosieve):
    text, select = "time,n\n1454243405000,1\n1454243405,2\n", "SELECT event_time AS v FROM"
    outcome = read(geosieve, text, select=select)
    assert values_of(outcome) == ["2016-01-31T12:30:05Z", None]
    assert re.search("in:3: .*time_format", outcome.stderr)


@pytest.mark.parametrize(
    ("names", "warns"),
    [("seen,heard", 1), ("dropoff,pickup", 1), ("ETA,at", 1), ("pickup,paid", 0), ("at,ETA", 0)],
)
def test_of_two_times_the_first_is_taken_with_a_warning_unless_names_agree(geosieve, names, warns):
    text, select = f"{names}\n2016-01-31 12:00,2017-01-01 00:00\n", "SELECT event_time AS v FROM"
    outcome = read(geosieve, text, select=select)
    assert values_of(outcome) == ["2016-01-31T12:00:00Z"]
    assert outcome.stderr.count("has several times") == warns
    second = names.split(",")[1]
    assert read(geosieve, text, "file", f"time = '{second}'", select).stderr == ""


def test_a_date_beside_a_clock_time_gets_the_cast_that_joins_them(geosieve):
    text = "Date,Time\n31/01/2016,5:30 PM\n"
    stderr = read(geosieve, text, select="SELECT event_time FROM").stderr
    (joined,) = re.findall(r"CAST\(.* AS event_time", stderr)
    outcome = read(geosieve, text, select=f"SELECT {joined} FROM")
    assert outcome.rows == [{"event_time": "2016-01-31T17:30:00Z"}]
    assert "warning" not in outcome.stderr


def test_a_record_that_is_called_total_is_kept(geosieve):
    text, select = "brand,lon,lat\nShell,1,2\nTotal,3,4\n", "SELECT count(*) AS v FROM"
    outcome = read(geosieve, text, select=select)
    assert values_of(outcome) == [2] and "total_rows" in outcome.stderr
    assert read(geosieve, text, "file", "total_rows = false", select).stderr == ""
    text = "brand,town,n\nShell,Lyon,2\nTotal,Nice,4\n"
    assert read(geosieve, text, select=select).stderr == ""


def test_a_first_record_that_looks_like_units_can_be_kept(geosieve):
    text, select = "k,x,y\na,unknown,unknown\nb,1,2\n", "SELECT count(*) AS v FROM"
    assert "false reads it as a record" in read(geosieve, text, select=select).stderr
    assert values_of(read(geosieve, text, "file", "units_row = false", select)) == [2]


@pytest.mark.parametrize(
    ("text", "skip"),
    [
        ("Names,,\n,,\na,b,c\nx,y,z\n", 2),
        ("Trips,in,town\n\na,b,c\n1,2,3\n4,5,6\n", 2),
    ],
)
def test_a_title_that_is_not_recognised_gets_its_option(geosieve, text, skip):
    assert f"skip = {skip}" in read(geosieve, text, select="SELECT * FROM").stderr
    outcome = read(geosieve, text, "file", f"skip = {skip}", "SELECT * FROM")
    assert (list(outcome.rows[0]), outcome.stderr) == (["a", "b", "c"], "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Names\na,b\nx,y\n", "option skip"), ("a\n1,5\n2,5\n", "delimiter")],
)
def test_too_many_fields_are_traced_to_their_cause(geosieve, text, cause):
    assert cause in read(geosieve, text, select="SELECT * FROM", status=1).stderr


def test_a_title_that_a_pipe_takes_for_its_header_gets_its_option(geosieve):
    text, select = "Trips\nby me\na,b\n1,2\n", "SELECT b AS v FROM"
    assert re.search('"Trips".*skip', read(geosieve, text, "pipe", "", select, status=2).stderr)
    assert values_of(read(geosieve, text, "pipe", "skip = 2", select)) == [2]


@pytest.mark.parametrize("end", ["\r\n", "\r\r\n", "\n"])
@pytest.mark.parametrize("first_end", ["\r", "\n"])
def test_no_line_end_gets_into_a_text(geosieve, first_end, end):
    end = "\r\n" if first_end == "\r" else end
    rows = read(geosieve, f"a,b{first_end}x,y{end}z,w{end}", select="SELECT * FROM").rows
    assert rows == [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]


def test_files_joined_end_to_end_give_no_header_as_a_record(geosieve):
    content = "a,b\nx,y\n".encode("utf-8-sig") + "a,b\r\nz,w\r\n".encode("utf-8-sig")
    outcome = read(geosieve, content, select="SELECT a AS v FROM")
    assert values_of(outcome) == ["x", "z"]
    assert "repeats the header" in outcome.stderr


def test_monthly_files_may_each_be_saved_in_their_own_way(geosieve):
    names = ["utf-16", "1.234,5", "title", "header spaces", "minus sign"]
    for number, name in enumerate(names):
        geosieve.write(f"{number}.csv", SAME[name])
    assert geosieve.rows(f"{SELECT} '*.csv'", "--strict") == WANTED * len(names)


def test_a_column_that_a_later_file_spells_otherwise_is_pointed_out(geosieve):
    geosieve.write("1.csv", "k,trip_distance\na,1\n")
    geosieve.write("2.csv", "k,Trip Distance\nb,2\n")
    (both,) = re.findall(
        r"coalesce\(.*\)", geosieve.query("SELECT trip_distance FROM '*.csv'").stderr
    )
    assert values_of(geosieve.query(f"SELECT {both} AS v FROM '*.csv'")) == [1, 2]


@pytest.mark.parametrize(
    ("way", "threads"), [("file", 1), ("file", 2), ("gzip", 2), ("pipe", 2), ("table", 2)]
)
def test_subtotals_are_left_out_wherever_chunks_are_cut(geosieve, way, threads):
    block = "Köln;1.000,5\n" * 999 + "Summe;999.499,5\n"
    text = "Umsatz\nOrt;Betrag\n;EUR\n" + block * (MANY // 1000)
    select, options = "SELECT count(*) AS n, sum(Betrag) AS s FROM", "total_rows = true"
    options += ", units_row = true, skip = 1"
    row = read(geosieve, text, way, options, select, ["--threads", threads]).rows[-1]
    assert (row["n"], row["s"]) == (MANY * 0.999, MANY * 0.999 * 1000.5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_resumed_run_reads_the_rest_as_the_start_was_read(geosieve, encoding):
    records = "".join(f"{n};1.{n % 1000:03},5\r\n" for n in range(20_000))
    geosieve.write("a.csv", f"sep=;\r\nn;Betrag\r\n;EUR\r\n{records}Summe;1,5\r\n".encode(encoding))
    sql, flags = "SELECT * FROM 'a.csv' WITH (rate = {})", ("--state", "state", "-o", "out.ndjson")
    out = geosieve.folder / "out.ndjson"
    with running(geosieve.folder, sql.format(100), *flags) as run:
        run.wait_until(lambda: out.exists() and out.read_text(), "a row")
        run.stop(0)
    assert out.read_text().count("\n") < 20_000
    stderr = geosieve.query(sql.format(1e9), *flags).stderr
    assert "a.csv:20004: the record is a row of totals" in stderr
    rows = list(map(json.loads, out.read_text().splitlines()))
    assert rows == [{"n": n, "Betrag": 1000.5 + n % 1000} for n in range(20_000)]


def test_a_followed_file_may_have_a_title_and_units(geosieve):
    geosieve.write("a.csv", save(above=[["Trips"]], below=[UNITS]).encode("utf-8-sig"))
    outcome = geosieve.query(f"{SELECT} 'a.csv' WITH (follow = true) LIMIT 3")
    assert outcome.rows == WANTED
    assert outcome.stats["rejected"] == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_is_read_as_an_editor_saves_it(geosieve, encoding):
    geosieve.write("a.sql", "-- Zoë\r\nSELECT\u00a0'é' AS a,\r\n1\u00a0AS b;\r\n".encode(encoding))
    assert geosieve.run("run", "a.sql").rows == [{"a": "é", "b": 1}]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("SELECT 'é'".encode("cp1252"), "not UTF-8"),
        ("SELECT 1".encode("utf-16le"), "byte-order mark"),
        ("SELECT \u2018a\u2019".encode(), "curly quote"),
    ],
)
def test_a_script_that_cannot_be_read_says_why(geosieve, script, cause):
    geosieve.write("a.sql", script)
    assert cause in geosieve.run("run", "a.sql", status=2).stderr
