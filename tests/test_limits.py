"""What docs/limits.md states: a job at a limit runs, and one past it is refused at once.

Every run has a cap on its address space, which AddressSanitizer cannot live with, and on its
processor time. So a refusal that first takes all there is fails its test.
"""

import functools
import gzip
import json
import random
import re
import struct
import sys

import pytest

from conftest import ROOT

sys.path.append(str(ROOT / "bench"))
import soak
from scaling_jobs import feature, listed, square

pytestmark = pytest.mark.slow

MB = 1 << 20
RECORD_MB = 64
COUNT = "SELECT count(*) AS n FROM {}"
COUNT_TABLE = "CREATE TABLE t FROM {}; SELECT count(*) AS n FROM t"


def capped(geosieve, sql, *flags, status=0, mb=400, seconds=10):
    geosieve.write("job.sql", sql)
    caps = [f"--as={mb * MB}", f"--cpu={seconds}"]
    words = [*caps, geosieve.path, "run", "job.sql", "--threads", 2, *flags]
    return geosieve.run(*words, program="prlimit", status=status)


def zstd(content):
    """A frame by RFC 8878, in which a block of one repeated byte is a run."""
    frame = b"\x28\xb5\x2f\xfd\x00\x58"
    for at in range(0, len(content), 1 << 17):
        block = content[at : at + (1 << 17)]
        is_run = block.count(block[0]) == len(block)
        frame += (len(block) << 3 | is_run << 1).to_bytes(3, "little")
        frame += block[:1] if is_run else block
    return frame + b"\x01\x00\x00"


@functools.cache
def packed_megabyte(unit, pack):
    return pack(unit * (MB // len(unit)))


def expanding(head, unit, mb, tail=b"", pack=gzip.compress):
    """Both formats let packed pieces follow one another."""
    return pack(head) + packed_megabyte(unit, pack) * mb + pack(tail)


GOOD_CSV = b"a,b,c,d,e,f\n" + b"1,2,3,4,5,6\n" * 40_000
FEATURES = b'{"type":"FeatureCollection","features":['
LINE = b'{"type":"Feature","geometry":{"type":"LineString","coordinates":['
PROTO = " WITH (proto = 'm.proto', message = 'M')"
# The file's name and options, its start, and what then goes on for 4 GB.
ENDLESS = {
    "a header": ("a.csv.gz", "", b"", b"a"),
    "a field": ("a.csv.gz", "", GOOD_CSV, b"a"),
    "a field in zstd": ("a.csv.zst", "", GOOD_CSV, b"a"),
    "a string": ("a.ndjson.gz", "", b'{"a":1}\n{"a":"', b"a"),
    "brackets": ("a.json.gz", "", b"", b"["),
    "vertices": ("a.geojson.gz", "", FEATURES + LINE, b"[10.125,20.125],"),
    "a MsgPack list": ("a.msgpack.gz", "", b"\x81\xa1a\xdd\xff\xff\xff\xff", b"\x01"),
    "a message of Protocol Buffers": ("a.pb.gz", PROTO, b"", b"\x08\x01"),
    "a sentence": ("a.nmea.gz", "", b"!AIVDM,1,1,,A,", b"1"),
}
AS_TABLES = ["a field", "vertices"]


@pytest.mark.parametrize(
    ("name", "sql"),
    [pytest.param(name, COUNT, id=name) for name in ENDLESS]
    + [pytest.param(name, COUNT_TABLE, id=f"{name} of a table") for name in AS_TABLES],
)
def test_a_small_file_that_expands_into_one_huge_record_is_refused(geosieve, name, sql):
    file, options, head, unit = ENDLESS[name]
    geosieve.write("m.proto", 'syntax = "proto3"; message M { int32 a = 1; }')
    pack = zstd if file.endswith("zst") else gzip.compress
    geosieve.write(file, expanding(head, unit, 4096, pack=pack))
    message = capped(geosieve, sql.format(f"'{file}'{options}"), status=1, mb=1400).stderr
    assert f"error: {file}: " in message
    assert f"longer than the limit of {RECORD_MB} MB" in message


@pytest.mark.parametrize("sql", [COUNT, COUNT_TABLE], ids=["source", "table"])
def test_the_limit_on_a_record_is_exact_and_leaves_out_those_before_it(geosieve, sql):
    def run(extra, status):
        tail = b"a" * (MB - 100 + extra) + b"\n1,2,3,4,5,6\n"
        geosieve.write("a.csv.gz", expanding(GOOD_CSV + b"1,2,3,4,5,", b"a", RECORD_MB - 1, tail))
        return capped(geosieve, sql.format("'a.csv.gz'"), status=status, mb=2000)

    assert run(0, status=0).rows == [{"n": 40_002}]
    assert f"the record at byte {len(GOOD_CSV)} is longer" in run(200, status=1).stderr


def test_the_limit_on_a_record_holds_in_a_file_that_is_read_in_ranges(geosieve):
    path = geosieve.write("a.csv", GOOD_CSV + b"a" * (RECORD_MB * MB + 100) + b"\n")
    message = capped(geosieve, COUNT.format("'a.csv'"), status=1, mb=1400).stderr
    path.unlink()
    assert f"the record at byte {len(GOOD_CSV)} is longer" in message


COLUMNS = 16384


def wide_csv(width):
    return "".join(listed(field, width, ",") + "\n" for field in ["c{i}", "{i}", "{i}"])


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM 'a.csv'",
        "CREATE TABLE t FROM 'a.csv'; SELECT * FROM t ORDER BY C16383",
        "SELECT * FROM 'a.csv' WHERE false UNION ALL BY NAME SELECT * FROM 'a.csv'",
    ],
    ids=["source", "table", "union"],
)
def test_the_most_columns_are_read_in_little_time(geosieve, sql):
    geosieve.write("a.csv", wide_csv(COLUMNS))
    assert capped(geosieve, sql, seconds=2).rows == [{f"c{i}": i for i in range(COLUMNS)}] * 2


def test_among_many_columns_an_exact_name_wins_and_then_the_first(geosieve):
    names = ["Ärm", "geom", *(f"c{i}" for i in range(500)), "äRM", "c7", "lon", "lat", "c7"]
    geosieve.write("a.csv", ",".join(names) + "\n" + listed("{i}e-1", len(names), ",") + "\n")
    sql = "SELECT ärm AS a, äRM AS b, C7 AS c, c7_2 AS d, geom_1 AS e, ST_X(geom) AS f FROM 'a.csv'"
    wanted = {"a": 0, "b": 50.2, "c": 0.9, "d": 50.6, "e": 0.1, "f": 50.4}
    assert capped(geosieve, sql).rows == [wanted]


@pytest.mark.parametrize("sql", [COUNT, COUNT_TABLE], ids=["source", "table"])
def test_more_columns_are_refused(geosieve, sql):
    geosieve.write("a.csv", wide_csv(COLUMNS + 1))
    geosieve.write("b.csv.gz", expanding(b"", b"a,", 24, b"a\n1,2\n"))
    for file in ["'a.csv'", "'b.csv.gz'"]:
        message = capped(geosieve, sql.format(file), status=1, mb=600).stderr
        assert f"more columns than the limit of {COLUMNS}" in message


def nested_json(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth + b"\n"


def nested_protobuf(depth):
    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    message = b""
    for _ in range(depth - 1):
        message = b"\x0a" + varint(len(message)) + message
    return varint(len(message)) + message


DELIMITED = " WITH (proto = 'm.proto', message = 'M', delimited = true)"
# The file's options, a record of some depth, the limit, and a depth far beyond it.
NESTED = {
    "a.ndjson": ("", nested_json, 256, 200_000),
    "a.msgpack": ("", lambda depth: b"\x81\xa1a" * depth + b"\x01", 256, 200_000),
    "a.pb": (DELIMITED, nested_protobuf, 100, 10_000),
}


@pytest.mark.parametrize("sql", [COUNT, COUNT_TABLE], ids=["source", "table"])
@pytest.mark.parametrize("file", NESTED)
def test_a_record_that_nests_too_deeply_is_rejected(geosieve, file, sql):
    options, record, limit, far = NESTED[file]
    geosieve.write("m.proto", 'syntax = "proto3"; message M { M m = 1; }')
    geosieve.write(file, b"".join(map(record, [1, limit, limit + 2, far, 1])))
    outcome = capped(geosieve, sql.format(f"'{file}'{options}"))
    assert outcome.rows == [{"n": 3}]
    assert outcome.stderr.count("; rejected") == 2


COLLECTIONS = {
    "WKT": lambda depth: "GEOMETRYCOLLECTION(" * depth + "POINT(1 2)" + ")" * depth,
    "WKB": lambda depth: (
        struct.pack("<BII", 1, 7, 1) * depth + struct.pack("<BIdd", 1, 1, 1, 2)
    ).hex(),
    "GeoJSON": lambda depth: (
        '{"type":"GeometryCollection","geometries":[' * depth
        + '{"type":"Point","coordinates":[1,2]}'
        + "]}" * depth
    ),
}


@pytest.mark.parametrize("spelling", COLLECTIONS)
def test_collections_that_nest_too_deeply_are_bad_values(geosieve, spelling):
    shapes = map(COLLECTIONS[spelling], [15, 17, 50_000])
    geosieve.write("a.ndjson", "".join(json.dumps({"s": shape}) + "\n" for shape in shapes))
    outcome = capped(geosieve, "SELECT ST_NPoints(s::GEOMETRY) AS n FROM 'a.ndjson'")
    assert outcome.rows == [{"n": 1}, {"n": None}, {"n": None}]
    assert "nested more than 16 deep" in outcome.stderr


def test_a_stated_count_of_vertices_is_not_taken_on_trust(geosieve):
    line = struct.pack("<BII4d", 1, 2, 2**32 - 1, 1, 2, 3, 4).hex()
    geosieve.write("a.ndjson", json.dumps({"s": line}))
    outcome = capped(geosieve, "SELECT s::GEOMETRY AS shape FROM 'a.ndjson'")
    assert outcome.rows == [{"shape": None}]
    assert "is not a geometry" in outcome.stderr


INPUTS = "CREATE SOURCE s FROM 'a.csv'; CREATE TABLE t FROM 'a.csv';"
# The limit, and SQL of some size that follows those two statements.
SQL = {
    "statements": (4096, lambda n: "DROP TABLE IF EXISTS u;" * (n - 3) + "SELECT 1"),
    "select list": (4096, lambda n: f"SELECT {listed('x + {i} AS c{i}', n)} FROM s"),
    "aggregates": (4096, lambda n: f"SELECT [{listed('sum(x + {i})', n)}] FROM s"),
    "GROUP BY": (4096, lambda n: f"SELECT count(*) FROM s GROUP BY {listed('x + {i}', n)}"),
    "ORDER BY": (4096, lambda n: f"SELECT x FROM s ORDER BY {listed('x + {i}', n)}"),
    "WITH": (4096, lambda n: f"WITH {listed('q{i} AS (SELECT x FROM s)', n)} SELECT * FROM q0"),
    "unions": (4096, lambda n: listed("SELECT x FROM s", n, " UNION ALL ")),
    "joins": (64, lambda n: f"SELECT 1 FROM s {listed('JOIN t t{i} USING (x)', n, ' ')}"),
    "depth": (1000, lambda n: f"SELECT {listed('x', n, ' + ')} FROM s"),
}


@pytest.mark.parametrize("name", SQL)
def test_sql_at_a_limit_runs_and_past_it_is_refused(geosieve, name):
    """test_sql_errors.py has SQL that is far past them, and the limits that depend on the plan."""
    limit, make = SQL[name]
    geosieve.write("a.csv", "x\n1\n")
    assert capped(geosieve, INPUTS + make(limit)).rows
    message = capped(geosieve, INPUTS + make(limit + 1), status=2).stderr
    assert re.search(rf"(at most|over) {limit}\b", message)


ROWS, TERMS = 20_000, 1500


@pytest.mark.parametrize(("word", "sign"), [("OR", "="), ("AND", "<>")])
def test_a_large_condition_takes_little_memory(geosieve, word, sign):
    """Held for all rows at once, its terms would take over 500 MB."""
    geosieve.write("a.csv", f"x\n{listed('{i}', ROWS, chr(10))}\n")
    condition = listed(f"x {sign} 7 * {{i}}", TERMS, f" {word} ")
    rows = capped(geosieve, f"SELECT x FROM 'a.csv' WHERE {condition}").rows
    sevens = set(range(0, 7 * TERMS, 7))
    assert [row["x"] for row in rows] == [x for x in range(ROWS) if (x in sevens) == (word == "OR")]


def test_a_large_case_keeps_its_texts_and_nulls_in_little_memory(geosieve):
    geosieve.write("a.csv", f"x\n{listed('{i}', ROWS, chr(10))}\n")
    branches = listed("WHEN x = 7 * {i} THEN 'n' || (x + {i})", TERMS, " ")
    rows = capped(geosieve, f"SELECT CASE {branches} END AS name FROM 'a.csv'").rows
    names = {7 * i: f"n{8 * i}" for i in range(TERMS)}
    assert [row["name"] for row in rows] == [names.get(x) for x in range(ROWS)]


def test_many_computed_columns_take_little_memory(geosieve):
    geosieve.write("a.csv", f"x\n{listed('{i}', ROWS, chr(10))}\n")
    sums = [{f"s{i}": sum(range(ROWS)) + i * ROWS for i in range(TERMS)}]
    direct = f"SELECT {listed('sum(x + {i}) AS s{i}', TERMS)} FROM 'a.csv'"
    inner = f"SELECT {listed('x + {i} AS c{i}', TERMS)} FROM 'a.csv'"
    mapped = f"SELECT {listed('sum(c{i}) AS s{i}', TERMS)} FROM ({inner})"
    assert capped(geosieve, direct).rows == capped(geosieve, mapped).rows == sums


LATE = "'a.csv' WITH (lateness = '1 second')"
# The step that is named, and SQL whose state grows with every record.
GROWING = {
    "groups": ("reduce", "SELECT count(*) FROM 'a.csv' GROUP BY key"),
    "values": ("reduce", "SELECT array_agg(key) FROM 'a.csv'"),
    "open windows": ("reduce", "SELECT max(key) FROM 'a.csv' WINDOW TUMBLING (SIZE 1 SECOND)"),
    "open sessions": (
        "reduce",
        f"SELECT count(*) FROM {LATE} WINDOW SESSION (99 DAYS) GROUP BY key",
    ),
    "copies in windows": (
        "sort",
        "SELECT key FROM 'a.csv' WINDOW HOPPING (SIZE 99 DAYS, ADVANCE BY 1 SECOND) ORDER BY key",
    ),
    "keys of a fold": ("fold", f"SELECT lag(lon) OVER (PARTITION BY key) FROM {LATE}"),
    "objects": ("gaps", f"SELECT * FROM gaps({LATE}, key, '99 days')"),
    "join": ("join", f"SELECT a.key FROM {LATE} a JOIN {LATE} b WITHIN 99 DAYS USING (key)"),
    "table": ("table", "CREATE TABLE t FROM 'a.csv'; SELECT count(*) FROM t"),
}


@functools.cache
def visitors():
    rng = random.Random(0)
    lines = (f"{1_700_000_000 + i},k{i},{rng.random():.6f},1\n" for i in range(150_000))
    return "time,key,lon,lat\n" + "".join(lines)


@pytest.mark.parametrize("name", GROWING)
def test_state_past_the_memory_cap_fails_the_run_and_names_its_step(geosieve, name):
    step, sql = GROWING[name]
    geosieve.write("a.csv", visitors())
    message = capped(geosieve, sql, "--memory", "5MB", "-o", "/dev/null", status=1).stderr
    assert f'the state of the step "{step}' in message
    assert "has passed the memory cap of 5 MB; " in message


def grid_of_squares():
    squares = (feature(square(i % 100 / 100, i // 100 / 100, 0.01), i) for i in range(4000))
    return "\n".join(squares)


@pytest.mark.parametrize(
    ("step", "reader"),
    [
        ("join", "s JOIN t ON ST_Intersects(t.geom, s.geom)"),
        ("nearest", "nearest(s, t, 1)"),
        ("geofence", "geofence(s, t, key => lat)"),
        ("sample", "s TABLESAMPLE POLYGONS (100 PERCENT, area => t)"),
    ],
)
def test_a_table_and_its_index_count_against_the_cap(geosieve, step, reader):
    """The rows alone take under 0.9 MB, so the table can be filled."""
    geosieve.write("t.ndjson", grid_of_squares())
    geosieve.write("s.csv", "time,lon,lat\n1700000000,0.005,0.005\n")
    made = "CREATE TABLE t FROM 't.ndjson'; CREATE SOURCE s FROM 's.csv';"
    sql = f"{made} SELECT count(*) AS n FROM {reader}"
    assert capped(geosieve, sql, "--memory", "8MB").rows[0]["n"] == 1
    refusal = capped(geosieve, sql, "--memory", "1MB", status=1).stderr
    assert f'the state of the step "{step}' in refusal
    assert "give its table fewer rows" in refusal


def test_a_table_keeps_shapes_once_though_they_are_also_its_geom(geosieve):
    """They take 3.2 MB."""
    lines = [f"LINESTRING ({listed(f'{n % 90} 0.{{next}}1', 200)})" for n in range(1000)]
    geosieve.write("t.csv", "wkt\n" + "".join(f'"{line}"\n' for line in lines))
    sql = "CREATE TABLE t FROM 't.csv'; SELECT ST_AsText(wkt) AS a, ST_AsText(geom) AS b FROM t"
    rows = capped(geosieve, sql, "--memory", "5MB").rows
    assert rows == [{"a": line, "b": line} for line in lines]


def test_a_table_that_many_steps_read_counts_once(geosieve):
    geosieve.write("t.ndjson", grid_of_squares())
    geosieve.write("s.csv", "lon,lat\n0.005,0.005\n")
    joins = listed("JOIN t t{i} ON ST_Intersects(t{i}.geom, s.geom)", 20, " ")
    sql = f"CREATE TABLE t FROM 't.ndjson'; SELECT count(*) AS n FROM 's.csv' s {joins}"
    assert capped(geosieve, sql, "--memory", "8MB").rows == [{"n": 1}]


def test_without_a_stated_cap_endless_rows_are_refused_before_memory_runs_out(geosieve):
    geosieve.write("a.csv.gz", expanding(GOOD_CSV, b"1,2,3,4,5,60000\n", 4096))
    message = capped(geosieve, "SELECT * FROM 'a.csv.gz' ORDER BY a", status=1, mb=600).stderr
    assert "has passed the memory cap of 300 MB; add a LIMIT" in message


@pytest.mark.parametrize("call", ["clusters({}, 100, 5)", "interpolate({}, lon, 10000)"])
def test_the_memory_for_making_a_surface_counts_against_the_cap(geosieve, call):
    """The positions themselves take 6 to 12 MB."""
    geosieve.write("a.csv", visitors())
    sql = "SELECT count(*) AS n FROM " + call.format("'a.csv'")
    assert capped(geosieve, sql, "--memory", "40MB", "--threads", 1).rows[0]["n"]
    refusal = capped(geosieve, sql, "--memory", "14MB", "--threads", 1, status=1).stderr
    assert f'the state of the step "{call.split("(")[0]}' in refusal


def test_a_short_soak_ends_with_the_memory_that_it_had_once_warm(geosieve):
    """160,000 keys come and go after the warm-up, so a leak of 8 bytes for each would show."""
    soaked = soak.run(geosieve.path, geosieve.folder, threads=1, blocks=240, keys=1000, stages=3)
    assert soaked.peaks_mb[-1] - soaked.peaks_mb[0] <= soak.MEMORY_NOISE_MB
