"""UNION ALL, and watermarks across inputs."""

import json
import os
from collections import defaultdict

import pytest

from streams import as_lines, check_every_way, make_stream, on_time, source, stamp, with_watermarks
from test_pipes import start  # noqa: F401
from test_snapshots import check_restores

NAMES = ["a.ndjson", "b.ndjson", "c.ndjson"]
lateness = pytest.mark.parametrize("lateness", [None, 0, 5])


@pytest.fixture
def streams(geosieve):
    made = [make_stream(i, count, first_id=1000 * i) for i, count in enumerate([300, 90, 400])]
    for name, rows in zip(NAMES, made, strict=True):
        geosieve.write(name, as_lines(rows))
    return made


def union(lateness, nested=False):
    a, b, c = (f"SELECT id, k FROM {source(name, lateness)}" for name in NAMES)
    return f"{a} UNION ALL ({b} UNION ALL {c})" if nested else f"{a} UNION ALL {b} UNION ALL {c}"


@pytest.mark.threads
@lateness
@pytest.mark.parametrize("nested", [False, True])
def test_inputs_merge_by_time_then_source_then_position(geosieve, streams, lateness, nested):
    turns = [
        (max(row["s"], watermark), row["id"], row["k"])
        for rows in streams
        for row, watermark in with_watermarks(rows, lateness)
    ]
    expected = [{"id": id, "k": k} for _, id, k in sorted(turns)]
    check_every_way(geosieve, union(lateness, nested), expected, read=790, late=0)


@pytest.mark.threads
@lateness
def test_a_window_over_a_union_judges_each_record_by_its_own_source(geosieve, streams, lateness):
    windows, late = defaultdict(list), 0
    for rows in streams:
        for row, watermark in with_watermarks(rows, lateness):
            is_late = watermark >= row["s"] // 10 * 10 + 10
            late += is_late
            if not is_late:
                windows[row["s"] // 10 * 10].append((row["s"], row["id"]))
    expected = [
        {"window_start": stamp(at), "ids": [id for _, id in sorted(found)], "end": max(found)[1]}
        for at, found in sorted(windows.items())
    ]
    sql = f"""SELECT window_start, array_agg(id) AS ids, last(id) AS "end"
        FROM ({union(lateness, True)}) WINDOW TUMBLING (SIZE 10 SECONDS)"""
    check_every_way(geosieve, sql, expected, late=late)


@pytest.mark.threads
@lateness
def test_a_fold_over_a_union_sees_one_order(geosieve, streams, lateness):
    order = sorted((row["s"], row["id"]) for rows in streams for row in on_time(rows, lateness))
    ids = [id for _, id in order]
    expected = [{"id": id, "b": b} for id, b in zip(ids, [None, *ids], strict=False)]
    check_every_way(geosieve, f"SELECT id, lag(id) OVER () AS b FROM ({union(lateness)})", expected)


@pytest.mark.threads
def test_inputs_without_a_time_come_one_after_another(geosieve):
    geosieve.write("a.csv", "x\n" + "".join(f"{i}\n" for i in range(500)))
    geosieve.write("b.csv", "y\n" + "".join(f"{i}\n" for i in range(500, 900)))
    sql = """SELECT x FROM 'a.csv' UNION ALL SELECT y FROM 'b.csv'
        UNION ALL SELECT x + 900 FROM 'a.csv'"""
    check_every_way(geosieve, sql, [{"x": i} for i in range(1400)], read=900)


def test_many_inputs_that_end_at_different_times_merge_by_time(geosieve):
    made = [make_stream(i, 5 + 7 * (i * 5 % 11), first_id=1000 * i) for i in range(11)]
    for i, rows in enumerate(made):
        geosieve.write(f"{i}.ndjson", as_lines(rows))
    turns = [
        (max(row["s"], watermark), row["id"])
        for rows in made
        for row, watermark in with_watermarks(rows, 0)
    ]
    sql = " UNION ALL ".join(f"SELECT id FROM {source(f'{i}.ndjson', 0)}" for i in range(11))
    check_every_way(geosieve, sql, [{"id": id} for _, id in sorted(turns)])


def test_a_union_goes_on_from_a_snapshot(geosieve, streams):
    sql = f"CREATE STREAM s AS {union(5)}; CREATE SINK o FROM s TO 'out.ndjson'"
    check_restores(geosieve, sql, every=9)


def test_columns_match_by_place_or_by_name(geosieve):
    rows = geosieve.rows(
        "SELECT 1 AS a, 'x' AS b UNION ALL SELECT 2.5, NULL ORDER BY a DESC LIMIT 5"
    )
    assert rows == [{"a": 2.5, "b": None}, {"a": 1, "b": "x"}]
    rows = geosieve.rows("SELECT 1 AS a, 2 AS b UNION ALL BY NAME SELECT 3 AS c, 4 AS A")
    assert rows == [{"a": 1, "b": 2, "c": None}, {"a": 4, "b": None, "c": 3}]
    assert geosieve.rows("(SELECT 1 AS a LIMIT 0) UNION ALL SELECT 2") == [{"a": 2}]


def test_messages_of_different_shapes_pass_whole(geosieve):
    a = geosieve.write("a.ndjson", '{"x":1,"y":{"z":9007199254740993}}\n').read_text()
    b = geosieve.write("b.ndjson", '{"w":null,"x":"two"}\n').read_text()
    sql = "SELECT * FROM 'a.ndjson' UNION ALL SELECT * FROM 'b.ndjson'"
    assert geosieve.query(sql).stdout == a + b
    assert geosieve.rows(f"SELECT x FROM ({sql})") == [{"x": 1}, {"x": "two"}]


def test_the_same_record_is_drawn_anew_in_each_branch(geosieve):
    geosieve.write("a.csv", "x\n" + "".join(f"{i}\n" for i in range(2000)))
    sql = """SELECT x FROM (SELECT x FROM 'a.csv' UNION ALL SELECT x FROM 'a.csv')
        TABLESAMPLE BERNOULLI (50%)"""
    drawn = [row["x"] for row in geosieve.rows(sql)]
    # A quarter are drawn twice: 500, with a standard deviation of 19.
    assert 400 < len(drawn) - len(set(drawn)) < 600


def test_a_sparse_file_is_not_read_ahead_of_a_dense_one(geosieve):
    count = 300_000
    geosieve.write("dense.csv", "t,x\n" + "".join(f"{stamp(i // 50)},1\n" for i in range(count)))
    geosieve.write("sparse.csv", "t,x\n" + "".join(f"{stamp(i)},2\n" for i in range(count)))
    both = (
        f"SELECT x FROM {source('sparse.csv', 1)} UNION ALL SELECT x FROM {source('dense.csv', 1)}"
    )
    done = geosieve.query(both, "-o", "out.csv", "--memory", "12MB", "--threads", 2)
    assert done.stats["written"] == 2 * count


@pytest.mark.parametrize("first", ["csv", "ndjson", "json", "geojson", "msgpack"])
def test_any_format_may_follow_any_other(geosieve, first):
    rows = make_stream(1, 40)
    geosieve.write("made.ndjson", as_lines(rows))
    names = [f"a.{suffix}" for suffix in ("csv", "ndjson", "json", "geojson", "msgpack")]
    for name in names:
        geosieve.query("SELECT id, k FROM 'made.ndjson'", "-o", name)
    sql = " UNION ALL ".join(
        f"SELECT id, k FROM 'a.{first}' UNION ALL SELECT id, k FROM '{name}'" for name in names
    )
    check_every_way(geosieve, sql, [{"id": row["id"], "k": row["k"]} for row in rows] * 10)


@pytest.mark.parametrize(
    "branch",
    [
        "SELECT count(*) AS n FROM {} WINDOW TUMBLING (SIZE 10 SECONDS)",
        "SELECT count(*) OVER (PARTITION BY s) AS n FROM {}",
    ],
)
def test_an_idle_input_first_gives_up_the_rows_that_it_holds(geosieve, start, branch):  # noqa: F811
    os.mkfifo(geosieve.folder / "b")
    a, b = (branch.format(f"'{name}' WITH (idle_timeout = '200 ms')") for name in "-b")
    run = start(f"SELECT sum(n) AS n FROM ({a} UNION ALL {b}) WINDOW TUMBLING (SIZE 10 SECONDS)")
    run.send(as_lines({"s": s} for s in (1, 2, 25)))
    with (geosieve.folder / "b").open("w") as pipe:
        print(as_lines([{"s": 1}]), end="", file=pipe, flush=True)
        assert run.row() == {"n": 3}
    assert json.loads(run.finish()) == {"n": 1}


def test_an_idle_input_stops_holding_windows_open(geosieve, start):  # noqa: F811
    os.mkfifo(geosieve.folder / "b")
    options = "WITH (idle_timeout = '200 ms', on_late = 'drop')"
    run = start(
        f"""SELECT count(*) AS n
        FROM (SELECT s FROM '-' {options} UNION ALL SELECT s FROM 'b' {options})
        WINDOW TUMBLING (SIZE 10 SECONDS)"""
    )
    run.send(as_lines({"s": s} for s in (1, 2, 25)))
    with (geosieve.folder / "b").open("w") as b:
        print(as_lines([{"s": 1}]), end="", file=b, flush=True)
        assert run.row() == {"n": 3}
        b.write(as_lines({"s": s} for s in (3, 26)))
    assert json.loads(run.finish()) == {"n": 2}
    assert "is late" in run.errors.read_text()


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT 1 UNION SELECT 2", "take UNION ALL"),
        ("SELECT 1, 2 UNION ALL SELECT 3", "has 1 column"),
        ("SELECT 1 AS a UNION ALL SELECT ST_Point(1, 2)", "column a of the union"),
        ("SELECT 1 LIMIT 1 UNION ALL SELECT 2", "put it in brackets"),
        ("SELECT count(*) FROM '-' UNION ALL SELECT 2", "snapshots"),
        (
            "SELECT sum(v) FROM (SELECT v FROM '-' TABLESAMPLE BERNOULLI (5%) "
            "UNION ALL SELECT 1, 2)",
            "sample the result",
        ),
        (
            "WITH s0 AS (SELECT 1), "
            + ", ".join(
                f"s{i + 1} AS (SELECT * FROM s{i} UNION ALL SELECT * FROM s{i})" for i in range(30)
            )
            + " SELECT * FROM s30",
            "over 4096 streams",
        ),
    ],
)
def test_what_cannot_be_united_is_refused(geosieve, sql, cause):
    assert cause in geosieve.query(sql, stdin="v\n1\n", status=2).stderr
