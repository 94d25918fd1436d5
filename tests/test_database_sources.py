"""SQLite and PostgreSQL as sources and tables."""

# ruff: noqa: F401, F811 (fixtures are imported, and then named as parameters)
import csv
import json
from collections import Counter

import pyproj
import pytest
import shapely

from databases import db, postgres, postgres_server, sink, sqlite
from driving import WAYS, drive
from servers import running

slow = pytest.mark.slow
STATE = ("--state", "state")


def numbers(low, high):
    return (
        f"WITH RECURSIVE r(id) AS (SELECT {low} UNION ALL SELECT id + 1 FROM r WHERE id < {high})"
        " SELECT id FROM r"
    )


def ids(lines):
    return [json.loads(line)["id"] for line in lines]


def test_a_column_name_that_is_not_utf8_gets_escapes(geosieve, sqlite):
    sqlite.run("CREATE TABLE t (caf_ INTEGER); INSERT INTO t VALUES (7)")
    sqlite.path.write_bytes(sqlite.path.read_bytes().replace(b"caf_", b"caf\xe9"))
    assert geosieve.rows(f"SELECT * FROM '{sqlite.url('t')}'") == [{"caf\\xe9": 7}]


def test_real_trips_join_real_polygons(geosieve, db, data):
    trips, hoods = data / "taxi/azureml_greenTaxiData.csv", data / "nyc/neighborhoods.geojson"
    geosieve.query(sink(db, f"SELECT lpepPickupDatetime, geom FROM '{trips}'"))
    geosieve.query(sink(db, f"SELECT * FROM '{hoods}'", table="h"))
    rows = geosieve.rows(
        f"""SELECT window_start, h.borough, count(*) AS n FROM '{db.url("t")}' t
        JOIN '{db.url("h")}' h ON ST_Intersects(h.geom, t.geom)
        WINDOW TUMBLING (SIZE 1 DAY) GROUP BY h.borough"""
    )
    features = json.loads(hoods.read_text())["features"]
    tree = shapely.STRtree([shapely.geometry.shape(f["geometry"]) for f in features])
    with trips.open() as file:
        records = list(csv.DictReader(file))
    points = [shapely.Point(r["pickupLongitude"], r["pickupLatitude"]) for r in records]
    assert {(row["window_start"][:10], row["borough"]): row["n"] for row in rows} == Counter(
        (records[i]["lpepPickupDatetime"][:10], features[j]["properties"]["borough"])
        for i, j in tree.query(points, "intersects").T
    )


@slow
def test_types_of_postgres(geosieve, postgres):
    postgres.run(
        """CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
        CREATE TABLE t AS SELECT true AS b, 9007199254740993 AS i, 0.1::float8 + 0.2 AS d,
        9007199254740993::numeric AS n, 3::positive AS p, '007' AS s, 'NaN'::float8 AS nan,
        '2016-01-02 03:04:05.678901Z'::timestamptz AS ts, '2016-01-02 03:04'::timestamp AS wall,
        '2016-01-02'::date AS day, '1 day 2 hours'::interval AS span, E'{"k":\\n[1]}'::json AS j,
        ARRAY[1, NULL] AS list, 'POINT Z(1 2 3)'::geography AS place;
        INSERT INTO t (b) VALUES (NULL)"""
    )
    outcome = geosieve.query(
        f"SELECT * FROM '{postgres.url('t')}' WITH (timezone = 'Europe/Paris')"
    )
    assert outcome.rows[0] == {
        "b": True,
        "i": 9007199254740993,
        "d": 0.1 + 0.2,
        "n": 9007199254740993,
        "p": 3,
        "s": "007",
        "nan": None,
        "ts": "2016-01-02T03:04:05.678901Z",
        "wall": "2016-01-02T02:04:00Z",
        "day": "2016-01-02",
        "span": "26:00:00",
        "j": {"k": [1]},
        "list": [1, None],
        "place": {"type": "Point", "coordinates": [1, 2]},
    }
    assert set(outcome.rows[1].values()) == {None}
    assert outcome.stats["bad_values"] == 1


def test_types_of_sqlite(geosieve, sqlite):
    point = shapely.Point(1, 2).wkb_hex
    sqlite.run(
        f"""CREATE TABLE t (b BOOLEAN, i BIGINT, seen DATETIME, j JSON, anything, place POINT);
        INSERT INTO t VALUES (1, 9007199254740993, '2016-01-02 03:04:05', '{{"k": 1}}', x'0001',
        x'{point}'), (0, 'many', NULL, '{{', 1.5, x'47500001E6100000{point}')"""
    )
    outcome = geosieve.query(f"SELECT * FROM '{sqlite.url('t')}'")
    place = {"type": "Point", "coordinates": [1, 2]}
    assert [list(row.values()) for row in outcome.rows] == [
        [True, 9007199254740993, "2016-01-02T03:04:05Z", {"k": 1}, "AAE=", place],
        [False, None, None, "{", 1.5, place],
    ]
    assert 'row 2: "many" in column i is not' in outcome.stderr


def test_each_geometry_is_brought_to_wgs84(geosieve, db):
    values = []
    for srid in (4326, 3857, 2263):
        x, y = pyproj.Transformer.from_crs(4326, srid, always_xy=True).transform(-73.9, 40.7)
        values.append(f"('SRID={srid};POINT({x!r} {y!r})')")
    db.run(f"CREATE TABLE t (shape geometry); INSERT INTO t VALUES {', '.join(values)}")
    db.run(f"CREATE TABLE u (geom geometry); INSERT INTO u VALUES ('POINT({x!r} {y!r})')")
    rows = geosieve.rows(
        f"SELECT geom FROM '{db.url('t')}' UNION ALL"
        f" SELECT geom FROM '{db.url('u')}' WITH (crs = 'EPSG:2263')"
    )
    assert [row["geom"]["coordinates"] for row in rows] == [pytest.approx([-73.9, 40.7])] * 4


@pytest.mark.parametrize("way", WAYS)
def test_a_query_gives_its_rows_in_order(geosieve, db, way):
    db.run("CREATE TABLE other (id integer)")
    sql = f"SELECT * FROM '{db.url()}' WITH (query = '{numbers(1, 3000)} ORDER BY -id; ')"
    assert [row["id"] for row in drive(geosieve, sql, way=way).rows] == list(range(3000, 0, -1))


def test_an_empty_table_has_its_columns(geosieve, db):
    db.run("CREATE TABLE t (id integer, name text)")
    assert geosieve.query(f"SELECT * FROM '{db.url('t')}'", "--format", "csv").stdout == "id,name\n"


def test_wrong_sources_are_errors_and_change_nothing(geosieve, db):
    db.run("CREATE TABLE t (id integer); INSERT INTO t VALUES (1)")
    for source, statuses, message in [
        (f"'{db.url('absent')}'", [1], "absent"),
        (f"'{db.url()}'", [2], "either name a table"),
        (f"'{db.url('t')}' WITH (follow = 'idd')", [2], 'did you mean "id"'),
        (f"'{db.url('t')}' WITH (format = 'csv')", [2], "takes no format"),
        (f"'{db.url()}' WITH (query = 'DELETE FROM t')", [2], "must give rows"),
        (f"'{db.url()}' WITH (query = 'DELETE FROM t RETURNING id')", [2, 1], ""),
        (f"'{db.url()}' WITH (query = 'SELECT 1; DELETE FROM t')", [2, 1], ""),
    ]:
        status = statuses[-1 if db.name == "postgres" else 0]
        assert message in geosieve.query(f"SELECT * FROM {source}", status=status).stderr
    assert db.rows("SELECT * FROM t") == [{"id": 1}]


def test_a_misspelt_name_in_double_quotes_is_not_read_as_text(geosieve, sqlite):
    sqlite.run("CREATE TABLE t (id integer); INSERT INTO t VALUES (1)")
    sqlite.run('CREATE VIEW v AS SELECT "old" AS habit FROM t')
    sql = f"SELECT * FROM '{sqlite.url()}' WITH (query = 'SELECT \"{{}}\" FROM t')"
    assert geosieve.rows(sql.format("id")) == [{"id": 1}]
    assert "no such column: idd" in geosieve.query(sql.format("idd"), status=1).stderr
    assert geosieve.rows(f"SELECT * FROM '{sqlite.url('v')}'") == [{"habit": "old"}]


def test_a_missing_file_is_not_made(geosieve, sqlite):
    outcome = geosieve.query(f"SELECT * FROM '{sqlite.url('t')}'", status=1)
    assert "No such file" in outcome.stderr
    assert not sqlite.path.exists()


def test_a_query_without_end_is_streamed(geosieve, db):
    db.run("CREATE TABLE other (id integer)")
    sql = f"SELECT * FROM '{db.url()}' WITH (query = '{numbers(1, 10**9)}') LIMIT 2"
    assert geosieve.rows(sql) == [{"id": 1}, {"id": 2}]


def crash_midway(geosieve, db):
    db.run(f"CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t {numbers(1, 3000)}")
    sql = f"CREATE SINK s FROM '{db.url('t')}' TO 'out.ndjson'"
    drive(geosieve, sql, *STATE, "--barrier", 2, "--die-at", 4, way=(2, 997, 2), status=9)
    return sql


def test_a_table_is_resumed(geosieve, db):
    sql = crash_midway(geosieve, db)
    db.run("UPDATE t SET id = id WHERE id < 9; INSERT INTO t VALUES (3001)")
    assert "resuming" in geosieve.query(sql, *STATE).stderr
    assert ids((geosieve.folder / "out.ndjson").read_text().split()) == list(range(1, 3002))


@pytest.mark.parametrize("change", ["DELETE FROM t WHERE id = 5", "DELETE FROM t WHERE id > 5"])
def test_a_table_whose_rows_have_changed_is_not_resumed(geosieve, db, change):
    sql = crash_midway(geosieve, db)
    db.run(change)
    assert "no longer the same" in geosieve.query(sql, *STATE, status=1).stderr


def test_new_rows_are_followed_through_ties_and_a_restart(tmp_path, db):
    def add(low, high):
        db.run(f"INSERT INTO t SELECT id, id / 500 FROM ({numbers(low, high)}) r")

    def lines():
        return out.read_text().split("\n")[:-1] if out.exists() else []

    out = tmp_path / "out.ndjson"
    db.run("CREATE TABLE t (id integer, step integer)")
    add(1, 1200)
    sql = f"CREATE SINK s FROM '{db.url('t')}' WITH (follow = step) TO 'out.ndjson'"
    with running(tmp_path, sql, *STATE) as query:
        query.wait_until(lambda: len(lines()) >= 1200)
        add(1201, 1300)
        query.wait_until(lambda: len(lines()) >= 1300)
        query.stop(0)
        db.run("DELETE FROM t WHERE id < 1100")
        add(1301, 1600)
        query.start().wait_until(lambda: len(lines()) >= 1600)
        query.stop(0)
    assert sorted(ids(lines())) == list(range(1, 1601))


def test_equal_numbers_are_ties_however_they_are_spelt(tmp_path, db):
    kind = "numeric" if db.name == "postgres" else ""
    db.run(f"CREATE TABLE t (id integer, step {kind}); INSERT INTO t VALUES (1, 1), (2, 1.00)")
    with running(tmp_path, f"SELECT id FROM '{db.url('t')}&follow=step'") as query:
        query.wait_until(lambda: len(query.lines) >= 2)
        db.run("INSERT INTO t VALUES (3, 2)")
        query.wait_until(lambda: 3 in ids(query.lines))
        assert sorted(ids(query.lines)) == [1, 2, 3]


@slow
def test_following_outlasts_a_restart_of_the_server(tmp_path, postgres):
    postgres.run("CREATE TABLE t (id serial, at timestamptz DEFAULT now())")
    with running(tmp_path, f"SELECT id FROM '{postgres.url('t')}&follow=at'") as query:
        postgres.run("INSERT INTO t DEFAULT VALUES")
        query.wait_until(lambda: query.lines)
        postgres.stop()
        query.wait_until(lambda: "connecting again" in query.stderr)
        postgres.start()
        postgres.run("INSERT INTO t DEFAULT VALUES")
        query.wait_until(lambda: len(query.lines) > 1)
        query.stop(0)
        assert ids(query.lines) == [1, 2]


def check_followed_once(tmp_path, db, kind, first, second, last):
    """Each poll gives the rows that tie for the highest value, so a repeat precedes `last`."""
    db.run(
        f"CREATE TABLE t (id integer, k {kind}); INSERT INTO t VALUES (1, {first}), (2, {second})"
    )
    with running(tmp_path, f"SELECT id FROM '{db.url('t')}' WITH (follow = k)") as query:
        query.wait_until(lambda: len(query.lines) >= 2)
        db.run(f"INSERT INTO t VALUES (3, {last})")
        query.wait_until(lambda: 3 in ids(query.lines))
        query.stop(0)
        assert sorted(ids(query.lines)) == [1, 2, 3]


@pytest.mark.parametrize(
    "column",
    [
        ("blob", "x'01'", "x'02'", "x'ff'"),
        ("text COLLATE NOCASE", "'a'", "'A'", "'b'"),
        ("text COLLATE RTRIM", "'a'", "'a '", "'b'"),
    ],
    ids=lambda column: column[0],
)
def test_a_followed_column_is_compared_as_sqlite_does(tmp_path, sqlite, column):
    check_followed_once(tmp_path, sqlite, *column)


@slow
def test_a_followed_interval_is_compared_as_postgres_does(tmp_path, postgres):
    check_followed_once(tmp_path, postgres, "interval", "'1 day'", "'24 hours'", "'2 days'")


@slow
def test_bytes_are_spelt_alike_whatever_the_server_prefers(geosieve, postgres):
    postgres.run(r"CREATE TABLE t AS SELECT '\x61ff'::bytea AS b")
    url = postgres.url("t") + "&options=-cbytea_output%3Descape"
    assert geosieve.rows(f"SELECT b FROM '{url}'") == [{"b": r"\x61ff"}]
