"""Subscribers: what they get, how it is thinned, and what becomes of slow ones."""

import math
import random
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from http.client import HTTPResponse

import pytest

from servers import DEADLINE_S, HOST
from serving import PINGS, EventStream, Server, events_path, ping, squares
from stalls import prompt_peer

ALL = "CREATE STREAM s AS SELECT * FROM pings"
COUNTS = """CREATE STREAM counts AS SELECT window_start, id, count(*) AS n FROM pings
  WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY id ORDER BY id"""
either_way = pytest.mark.parametrize("way", ["events", "websocket"])


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        running.sql(PINGS)
        yield running


def is_rows(message):
    return message["type"] == "rows"


def is_end(message):
    return message["type"] == "end"


def rows_of(messages):
    return [row for message in messages if is_rows(message) for row in message["rows"]]


def stalled(server, name):
    """A subscriber with little room, which reads nothing until it is asked to."""
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.settimeout(DEADLINE_S)
    peer.connect((HOST, server.http_port))
    head = f"Host: localhost\r\nAuthorization: Bearer {server.token}"
    peer.sendall(f"GET {events_path(name)} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    response = HTTPResponse(peer)
    response.begin()
    peer.close()  # the response keeps it open
    return EventStream(response)


def push_when_there_is_room(server, records):
    server.wait_until(lambda: server.push("pings", records, None).status == 202)


@either_way
def test_records_come_in_order_with_their_place_and_time(server, way):
    server.sql("CREATE STREAM s AS SELECT id, note FROM pings")
    with getattr(server, way)("s") as subscriber:
        assert server.node("s")["subscribers"] == 1
        notes = ["a\n\ndata: b", "é" * 100_000, *map(str, range(100))]
        server.push("pings", [ping(n, note=note) for n, note in enumerate(notes)])
        rows = subscriber.rows(len(notes))
        assert [(row["id"], row["note"]) for row in rows] == list(enumerate(notes))
        assert rows[0]["geom"] == {"type": "Point", "coordinates": [4.5, 52.5]}
        assert rows[0]["event_time"] == "2024-01-01T00:00:00Z"
        server.drop("s")
        assert [subscriber.next(), subscriber.next()] == [
            {"type": "end", "reason": "dropped"},
            None,
        ]


@pytest.mark.parametrize(
    ("count", "rate", "is_kept"), [(1000, None, True), (1001, None, False), (11, 10, False)]
)
def test_the_first_subscriber_of_a_new_stream_gets_its_first_rows(server, count, rate, is_kept):
    server.sql(ALL)
    server.push("pings", [ping(n) for n in range(count)])
    server.wait_for("s", records=count)
    with server.events("s", rate) as first, server.events("s", rate) as second:
        server.push("pings", ping(count))
        wanted = list(range(0 if is_kept else count, count + 1))
        assert [row["id"] for row in first.rows(len(wanted))] == wanted
        assert [row["id"] for row in second.rows(1)] == [count]


def test_a_source_is_read_while_it_has_subscribers(server):
    server.push("pings", ping(1))
    with server.events("pings") as events:
        assert events.rows(1)[0]["id"] == 1
        server.wait_for("pings", state="running")
    server.wait_for("pings", state="idle", subscribers=0)


@either_way
def test_each_window_is_one_whole_and_a_newcomer_gets_the_latest(server, way):
    server.sql(COUNTS)
    with getattr(server, way)("counts") as early:
        server.push("pings", [ping(n % 3, n // 5) for n in range(16)])
        messages = [early.next() for _ in range(3)]
        assert all(message["whole"] for message in messages)
        assert [[row["n"] for row in m["rows"]] for m in messages] == [
            [2, 2, 1],
            [2, 1, 2],
            [1, 2, 2],
        ]
        for rate in (None, 100):
            with getattr(server, way)("counts", rate) as late:
                assert late.next() == messages[-1]
        server.stop(0)
        assert [row["n"] for row in early.next()["rows"]] == [1]
        assert early.next() == {"type": "end", "reason": "shutdown"}


def test_snapshots_are_wholes_and_sessions_are_not(server):
    server.sql("""CREATE STREAM so_far AS SELECT id, count(*) AS n FROM pings GROUP BY id;
      CREATE STREAM visits AS SELECT id, count(*) AS n FROM pings
      WINDOW SESSION (1 SECOND) GROUP BY id""")
    with server.events("so_far") as so_far, server.events("visits") as visits:
        server.push("pings", [ping(1), ping(2), ping(1, 9)])
        last = so_far.until(lambda m: sum(row["n"] for row in m["rows"]) == 3)[-1]
        assert last["whole"] and {row["id"]: row["n"] for row in last["rows"]} == {1: 2, 2: 1}
        assert not visits.next()["whole"]


def test_a_finite_stream_keeps_its_result_as_a_sample(tmp_path):
    with Server(tmp_path, limits={"rows_per_second": 200}) as server:
        server.sql("CREATE STREAM s AS SELECT MMSI FROM 'demo://vessels' WITH (rows = 20000)")
        server.wait_for("s", state="finished", records=20000)
        with server.events("s") as events:
            thinned, whole, end = events.until(is_end)
    assert thinned["fraction"] == pytest.approx(200 / 20000, rel=0.2)
    assert 200 - 5 * math.sqrt(200) < len(whole["rows"]) < 250 + 5 * math.sqrt(200)
    assert whole["whole"] and end["reason"] == "finished"


def test_a_replaced_table_reaches_its_subscribers_and_its_fences(server):
    server.replace("fences", squares(far=(20, 20)))
    server.sql(
        "CREATE STREAM alerts AS SELECT event, fence.name FROM geofence(pings, fences, key => id)"
    )
    with server.events("fences") as fences, server.events("alerts") as alerts:
        assert [row["name"] for row in fences.next()["rows"]] == ["far"]
        server.replace("fences", squares(near=(4, 52), far=(20, 20)))
        assert [row["name"] for row in fences.next()["rows"]] == ["near", "far"]
        server.push("pings", [ping(1, 0, lon=3), ping(1, 1), ping(1, 2)])
        assert [(row["event"], row["name"]) for row in alerts.rows(1)] == [("enter", "near")]
        server.replace("fences", squares())
        assert fences.next() == {"type": "rows", "whole": True, "rows": []}


def test_thinning_keeps_the_stated_fraction_and_the_lonely_rows(server):
    """A city of 3,000 points, and 30 that lie far apart. A plain draw would keep 5 of those."""
    draw = random.Random(0).random
    rows = [{"id": n, "lon": 4.5 + draw() / 100, "lat": 52.5 + draw() / 200} for n in range(3000)]
    rows += [{"id": -n, "lon": 5.0 * n, "lat": -10.0} for n in range(1, 31)]
    server.replace("places", rows, "application/json")
    with server.events("places", 700) as events, server.events("places") as unthinned:
        thinned, whole = events.next(), events.next()
        assert len(unthinned.next()["rows"]) == len(rows)
    assert thinned["fraction"] == pytest.approx(500 / len(rows))
    ids = [row["id"] for row in whole["rows"]]
    assert sum(number < 0 for number in ids) == 30
    assert abs(len(ids) - 30 - 3000 * thinned["fraction"]) < 5 * math.sqrt(500)


def test_a_whole_of_too_many_bytes_is_thinned(server):
    pad = "x" * 20_000
    server.sql(f"CREATE TABLE t AS SELECT '{pad}' AS pad FROM 'demo://vessels' WITH (rows = 1500)")
    with server.events("t") as events:
        thinned, whole = events.next(), events.next()
    assert len(whole["rows"]) * len(pad) < 16 << 20
    assert abs(len(whole["rows"]) - 1500 * thinned["fraction"]) < 5 * math.sqrt(1500 / 4)


def test_dense_records_are_thinned_for_those_that_ask_and_then_no_more(server):
    server.sql(ALL)
    with server.events("s", 100) as few, server.events("s") as every:
        server.push("pings", [ping(n) for n in range(3000)])
        assert [row["id"] for row in every.rows(3000)] == list(range(3000))
        messages = few.until(is_rows)
        fraction = messages[0]["fraction"]
        assert fraction < 0.2
        with ThreadPoolExecutor(1) as pool:
            rest = pool.submit(few.until, lambda m: m.get("fraction") == 1)
            while not wait([rest], 0.2).done:
                server.push("pings", ping(-1))
        kept = [row for row in rows_of(messages + rest.result()) if row["id"] >= 0]
    assert 30 < len(kept) < 400


def test_windows_that_come_too_fast_are_told_as_missed(server):
    server.sql(COUNTS)
    with server.events("counts", 10) as events:
        server.push("pings", [ping(n % 2, n // 2) for n in range(402)])
        messages = events.until(
            lambda m: is_rows(m) and m["rows"][0]["window_start"][14:19] == "03:19"
        )
    missed = sum(message["rows"] for message in messages if message["type"] == "missed")
    assert missed > 0 and missed + len(rows_of(messages)) == 400


@pytest.mark.threads
def test_a_stalled_subscriber_holds_nothing_up_and_learns_what_it_missed(tmp_path):
    count, pad = 3000, "x" * 4000
    limits = {"rows_per_second": 1_000_000, "idle_s": 600}
    with Server(tmp_path, limits=limits) as server:
        server.sql(PINGS + ALL)
        with stalled(server, "s") as slow, server.websocket("s") as quick:
            server.events("s").close()
            for start in range(0, count, 100):
                push_when_there_is_room(
                    server, [ping(n, pad=pad) for n in range(start, start + 100)]
                )
                assert [row["id"] for row in quick.rows(100)] == list(range(start, start + 100))
            server.wait_for("s", subscribers=2)
            expected, missed = 0, 0
            for message in slow.until(lambda m: is_rows(m) and m["rows"][-1]["id"] == count - 1):
                if is_rows(message):
                    ids = [row["id"] for row in message["rows"]]
                    assert ids == list(range(expected, expected + len(ids)))
                missed += 0 if is_rows(message) else message["rows"]
                expected += len(ids) if is_rows(message) else message["rows"]
            assert missed > count / 2 and server.metric("missed_rows_total") == missed


@prompt_peer
def test_a_subscriber_that_stays_stalled_is_cut_off_and_a_quiet_one_is_not(tmp_path):
    with Server(tmp_path, limits={"idle_s": 3}) as server:
        server.sql(PINGS + ALL + "; CREATE STREAM quiet AS SELECT id FROM pings WHERE id < 0")
        with (
            server.events("quiet") as quiet,
            server.websocket("quiet") as also,
            stalled(server, "s"),
        ):
            server.push("pings", [ping(n, pad="x" * 4000) for n in range(500)])
            server.wait_for("s", subscribers=0)
            server.push("pings", ping(-1))
            assert quiet.rows(1)[0]["id"] == also.rows(1)[0]["id"] == -1


@pytest.mark.threads
def test_subscribers_queries_and_changes_come_and_go_together(tmp_path):
    with Server(tmp_path, "--state", "state") as server:
        server.replace("areas", squares(a=(-74.5, 40)))
        server.sql("""CREATE SOURCE ais FROM 'demo://vessels' WITH (rows = 1000000, rate = 2000);
          CREATE STREAM steady AS SELECT count(*) AS n FROM ais WINDOW TUMBLING (SIZE 1 MINUTE)""")

        def change(number):
            join = "JOIN areas a ON ST_Intersects(a.geom, v.geom)"
            server.sql(f"CREATE STREAM s{number} AS SELECT name FROM ais v {join}")
            with (
                server.websocket(f"s{number}", 10 ** (number % 4)) as one,
                server.events("steady") as two,
            ):
                assert one.until(is_rows)[-1]["rows"][0]["name"] == "a"
                server.replace("areas", squares(a=(-74.5, 40), b=(number, 0)))
                assert server.rows("SELECT count(*) AS n FROM areas")[0]["n"] == 2
                assert two.until(is_rows)[-1]["rows"][0]["n"] == 96
                server.drop(f"s{number}")
                one.until(is_end)

        server.wait_until(lambda: server.node("steady")["counters"]["records"])
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(change, range(9)))
        assert list(server.nodes()) == ["areas", "ais", "steady"]
