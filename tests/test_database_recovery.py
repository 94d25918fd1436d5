"""With --state, rows reach a database exactly once."""

# ruff: noqa: F401, F811 (fixtures are imported, and then named as parameters)
import contextlib
import json
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from operator import itemgetter

import pytest

from databases import column, count, db, postgres, postgres_server, sink, sqlite
from driving import JOIN, SPLIT, as_csv, assert_same_rows, drive, halves, make_trips
from peers import relay
from servers import HOST, Process, free_port, running

slow = pytest.mark.slow
STATE = ("--state", "state")
SOURCE = "CREATE SOURCE trips FROM 'trips.csv' WITH (lateness = '4 minutes');"
QUERIES = {
    "kinds": "SELECT kind FROM trips",  # many rows are alike
    "means": f"""SELECT CAST(window_start AS text) AS start, s.name, avg(fare) AS mean
        FROM trips t TABLESAMPLE GEOHASH (30 PERCENT, bits => 15) {JOIN}
        WINDOW TUMBLING (SIZE 20 MINUTES) GROUP BY s.name""",
    "top": """SELECT kind, count(*) AS n FROM trips WINDOW CUMULATIVE (EVERY 10 MINUTES)
        GROUP BY kind ORDER BY n DESC, kind LIMIT 3""",
}


def job(geosieve, db, trip_count):
    """Returns its SQL, and a check that the tables hold what a run without a database gives."""
    geosieve.write("trips.csv", as_csv(make_trips(trip_count)))
    geosieve.write("sides.geojson", halves(SPLIT))
    expected = {name: geosieve.rows(SOURCE + query) for name, query in QUERIES.items()}

    def check():
        for name, order in (("kinds", ["kind"]), ("means", ["start", "name"])):
            rows = db.rows(f"SELECT * FROM {name} ORDER BY {', '.join(order)}")
            assert_same_rows(rows, sorted(expected[name], key=itemgetter(*order)))
        assert db.rows("SELECT * FROM top ORDER BY n DESC, kind") == expected["top"][-3:]

    sinks = (
        f"CREATE SINK {name} FROM ({query}) TO '{db.url(name)}{'&key=kind' * (name == 'top')}';"
        for name, query in QUERIES.items()
    )
    return SOURCE + "".join(sinks), check


def crash(geosieve, sql, at, chunk_bytes=2000):
    flags = (*STATE, "--checkpoint", "1 hour", "--barrier", 2, "--die-at", at)
    drive(geosieve, sql, *flags, way=(2, chunk_bytes, 2), status=9)


def damage_latest(geosieve):
    latest = max((geosieve.folder / "state").glob("checkpoint-*"))
    latest.write_bytes(latest.read_bytes()[:-9])


@pytest.mark.parametrize("at", [2, 5])
def test_a_fall_back_writes_nothing_twice(geosieve, db, at):
    sql, check = job(geosieve, db, 1500)
    crash(geosieve, sql, at)
    damage_latest(geosieve)
    crash(geosieve, sql, 3, chunk_bytes=300)  # before it has caught up with the table
    damage_latest(geosieve)
    assert "damaged" in geosieve.query(sql, *STATE).stderr
    check()
    damage_latest(geosieve)
    for _ in range(2):
        geosieve.query(sql, *STATE)
        check()


def test_the_ledger_stays_small(geosieve, db):
    sql, check = job(geosieve, db, 1500)
    drive(geosieve, sql, *STATE, "--barrier", 2, way=(2, 2000, 2))
    check()
    assert count(db, "geosieve_ledger") <= 3 * len(QUERIES)


def test_a_new_state_folder_writes_anew(geosieve, db):
    for _ in range(2):
        geosieve.query(sink(db, "SELECT 1 AS id"), *STATE)
        shutil.rmtree(geosieve.folder / "state")
    assert count(db) == 2


def test_a_replaced_database_is_refused(geosieve, db):
    sql, _ = job(geosieve, db, 1500)
    crash(geosieve, sql, 5)
    db.run("DROP TABLE geosieve_ledger; DROP TABLE kinds")
    assert "does not fit the checkpoint" in geosieve.query(sql, *STATE, status=1).stderr


def test_a_dropped_table_is_not_made_anew_in_silence(geosieve, db):
    sql, _ = job(geosieve, db, 1500)
    crash(geosieve, sql, 5)
    db.run("DROP TABLE kinds")
    assert "is gone" in geosieve.query(sql, *STATE, status=1).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("SELECT 1", None),
        ("DELETE FROM kinds", "kinds: the table has been emptied"),
        ("DELETE FROM top", "top: the table has been emptied"),
        ("DELETE FROM kinds WHERE kind = (SELECT min(kind) FROM kinds)", "has lost rows"),
        ("DROP TABLE kinds; CREATE TABLE kinds (kind text)", "has been emptied"),
    ],
)
def test_a_table_that_has_lost_rows_is_noticed_once(geosieve, db, change, words):
    sql, _ = job(geosieve, db, 1500)
    crash(geosieve, sql, 5)
    db.run(change)
    said = geosieve.query(sql, *STATE).stderr
    assert words in said if words else "warning" not in said
    assert "warning" not in geosieve.query(sql, *STATE).stderr


def test_the_emptied_table_of_a_finished_job_is_noticed(geosieve, db):
    sql = sink(db, "SELECT 1 AS id")
    geosieve.query(sql, *STATE)
    db.run("DELETE FROM t")
    assert "has been emptied" in geosieve.query(sql, *STATE).stderr


@slow
def test_another_table_of_the_same_name_is_noticed(geosieve, postgres):
    sql = sink(postgres, "SELECT 1 AS id")
    geosieve.query(sql, *STATE)
    postgres.run("DROP TABLE t; CREATE TABLE t AS SELECT 2::bigint AS id")
    assert "has been replaced" in geosieve.query(sql, *STATE).stderr


@slow
def test_a_lock_that_holds_up_a_sink_is_told_of(tmp_path, postgres):
    sql = sink(postgres, "SELECT id FROM '-'")
    with (
        running(tmp_path, sql, *STATE, stdin=subprocess.PIPE) as query,
        Process(postgres.psql(), tmp_path, stdin=subprocess.PIPE) as other,
    ):
        feed(query, [1])
        query.wait_until(lambda: count(postgres))
        other.child.stdin.write(b"BEGIN; LOCK t; SELECT 'locked';\n")
        other.child.stdin.flush()
        other.wait_until(lambda: "locked" in other.stdout)
        feed(query, [2])
        query.wait_until(lambda: "lock timeout; connecting again, while the whole" in query.stderr)
        other.kill()
        query.child.stdin.close()
        query.wait()
    assert column(postgres, "SELECT id FROM t ORDER BY id") == [1, 2]


@slow
def test_kills_at_random_moments(geosieve, db):
    sql, check = job(geosieve, db, 20_000)
    rng, kills, in_the_middle, life_s = random.Random(3), 0, 0, 0.2
    words = [geosieve.path.with_name("drive"), "query", sql, *STATE, "--barrier", "2"]
    while True:
        way = ["--chunk-bytes", str(rng.randrange(3000, 30000)), "--threads", rng.choice("123")]
        with subprocess.Popen([*words, *way], cwd=geosieve.folder, stderr=subprocess.PIPE) as run:
            time.sleep(rng.uniform(0, life_s))
            run.kill()
            stderr = run.communicate()[1]
        if run.returncode == -signal.SIGKILL:
            kills, life_s = kills + 1, life_s * 1.05
            in_the_middle += 0 < count(db, "kinds") < 20_000
            continue
        assert run.returncode == 0, stderr
        check()
        if kills >= 25 and in_the_middle >= 10:
            break
        life_s *= 0.6
        shutil.rmtree(geosieve.folder / "state")
        db.run("".join(f"DROP TABLE {name};" for name in QUERIES))


def feed(query, ids):
    query.child.stdin.write("".join(json.dumps({"id": n}) + "\n" for n in ids).encode())
    query.child.stdin.flush()


@slow
@pytest.mark.parametrize(
    ("flags", "options"), [((*STATE, "--checkpoint", "20 ms"), ""), ((), "key = id")]
)
def test_a_restart_of_the_server_loses_nothing(tmp_path, postgres, flags, options):
    sql = sink(postgres, "SELECT id FROM '-'", options)
    with running(tmp_path, sql, *flags, stdin=subprocess.PIPE) as query:
        feed(query, range(1000))
        query.wait_until(lambda: count(postgres))
        feed(query, range(1000, 2000))
        postgres.stop(crashes=True)
        feed(query, range(2000, 3000))
        query.wait_until(lambda: "connecting again" in query.stderr)
        postgres.start()
        query.wait_until(lambda: count(postgres) >= 3000)
        query.child.stdin.close()
        query.wait()
    assert column(postgres, "SELECT id FROM t ORDER BY id") == list(range(3000))


@slow
def test_a_stop_does_not_wait_for_a_server_that_is_away(tmp_path, postgres, sqlite):
    sqlite.run("CREATE TABLE t (id integer); INSERT INTO t VALUES (1)")
    sql = sink(postgres, f"SELECT id FROM '{sqlite.url('t')}&follow=id'")
    with running(tmp_path, sql, *STATE, "--checkpoint", "20 ms") as query:
        query.wait_until(lambda: count(postgres))
        postgres.stop()
        sqlite.run("INSERT INTO t VALUES (2)")
        query.wait_until(lambda: "connecting again" in query.stderr)
        query.stop(1)
        postgres.start()
        sqlite.run("DELETE FROM t; INSERT INTO t VALUES (3)")  # 2 is now in the checkpoint alone
        query.start().wait_until(lambda: count(postgres) >= 3)
        query.stop(0)
    assert column(postgres, "SELECT id FROM t ORDER BY id") == [1, 2, 3]


def at_turns(word, *turns):
    seen = []

    def cuts(request):
        seen.extend([word] * (word in request))
        return word in request and len(seen) in turns

    return cuts


@slow
@pytest.mark.parametrize(("flags", "copies"), [(STATE, 1), ((), 2)])
def test_a_commit_whose_answer_is_lost(geosieve, postgres, flags, copies):
    with relay(postgres.port, at_turns(b"COMMIT\0", 4 if flags else 2)) as port:
        url = postgres.url("t", port=port) + "&sslmode=disable"
        outcome = geosieve.query("SELECT 1 AS id", "-o", url, *flags)
    assert "connecting again" in outcome.stderr
    assert ("may be written twice" in outcome.stderr) == (copies == 2)
    assert count(postgres) == copies


@slow
def test_a_source_goes_on_after_a_lost_connection(geosieve, postgres):
    postgres.run("CREATE TABLE t AS SELECT generate_series(1, 300000) AS id")
    with relay(postgres.port, at_turns(b"FETCH", 3, 27)) as port:
        url = postgres.url("t", port=port) + "&sslmode=disable"
        outcome = geosieve.query(f"SELECT id FROM '{url}'", "--format", "csv")
    assert outcome.stderr.count("connected again") == 2
    assert outcome.stdout.split()[1:] == [str(n) for n in range(1, 300001)]
