"""Asking a web server for a file, a stream or a feed."""

import gzip
import itertools
import json
import random
import subprocess
import threading
import time
import zlib

import duckdb
import pytest

from servers import DEADLINE_S, HOST, free_port, running
from stalls import prompt_peer
from web_support import (
    Service,
    certificates,  # noqa: F401
    column,
    no_proxy,  # noqa: F401
    numbered,
    server_tls,
    wait_for_rows,
    wait_until_steady,
)

EVENTS = "text/event-stream"
CSV = "n,name\n" + "".join(f"{n},row {n}\n" for n in range(20_000))


def numbers(outcome):
    return [row["n"] for row in outcome.rows]


def test_a_packed_unsorted_file_is_read_like_one_on_disk(geosieve, data):
    path = data / "taxi" / "azureml_greenTaxiData.csv"
    files = {
        "/trips.csv.gz?v=1": gzip.compress(path.read_bytes()),
        "/hoods.geojson": (data / "nyc" / "neighborhoods.geojson").read_bytes(),
    }
    with Service(lambda e: e.answer(200, files[e.path])) as service:
        trips = f"'{service.url}/trips.csv.gz?v=1'"
        days = geosieve.rows(f"SELECT count(*) AS n FROM {trips} WINDOW TUMBLING (SIZE 1 DAY)")
        joined = "SELECT count(*) AS n FROM {} t JOIN '{}' h ON ST_Intersects(h.geom, t.geom)"
        remote = geosieve.rows(joined.format(trips, f"{service.url}/hoods.geojson"))
    expected = duckdb.sql(
        f"SELECT count(*) FROM '{path}' GROUP BY lpepPickupDatetime::DATE "
        "ORDER BY lpepPickupDatetime::DATE"
    )
    assert [(row["n"],) for row in days] == expected.fetchall()
    assert remote == geosieve.rows(joined.format(f"'{path}'", data / "nyc/neighborhoods.geojson"))
    assert len(service.requests) == 3


def breaking_off(then, **headers):
    def respond(exchange):
        if exchange.number > 1:
            return then(exchange)
        exchange.begin(200, Content_Length=len(CSV), **headers)
        exchange.wfile.write(CSV[:100_003].encode())
        exchange.close_connection = True

    return Service(respond)


def send_the_rest(exchange):
    assert (exchange.headers["Range"], exchange.headers["If-Range"]) == ("bytes=100003-", '"1"')
    exchange.answer(206, CSV[100_003:], Content_Range=f"bytes 100003-{len(CSV) - 1}/{len(CSV)}")


def send_a_part(exchange, total):
    first = int(exchange.headers["Range"].removeprefix("bytes=").rstrip("-"))
    part = CSV[first : first + 80_000]
    exchange.answer(206, part, Content_Range=f"bytes {first}-{first + len(part) - 1}/{total}")


@pytest.mark.parametrize(
    "then",
    [
        send_the_rest,
        lambda e: e.answer(200, CSV, ETag='"1"'),
        lambda e: send_a_part(e, len(CSV)),
        lambda e: send_a_part(e, "*"),
    ],
)
def test_a_broken_download_is_resumed(geosieve, then):
    with breaking_off(then, ETag='"1"') as service:
        outcome = geosieve.query(f"SELECT n FROM '{service.url}/a.csv'")
    assert numbers(outcome) == list(range(20_000))


@pytest.mark.parametrize(
    ("headers", "message"), [({"ETag": '"1"'}, "the file changed"), ({}, "cannot be resumed")]
)
def test_a_download_that_cannot_be_resumed_gives_no_rows(geosieve, headers, message):
    with breaking_off(lambda e: e.answer(200, CSV, ETag='"2"'), **headers) as service:
        outcome = geosieve.query(f"SELECT n FROM '{service.url}/a.csv'", status=1)
    assert message in outcome.stderr
    assert not outcome.rows


def test_only_the_first_host_gets_the_credentials(geosieve):
    def at_home(exchange):
        exchange.answer(302, "moved", Location="/b" if exchange.path == "/a" else abroad.url)

    with Service(lambda e: e.answer(200, '{"n": 1}')) as abroad, Service(at_home) as home:
        url = home.url.replace("//", "//me:pw@")
        rows = geosieve.rows(f"SELECT n FROM '{url}/a' WITH (headers = 'X-Key: k3y')")
    assert rows == [{"n": 1}]
    sent = [
        (r.headers["Authorization"], r.headers["X-Key"]) for r in home.requests + abroad.requests
    ]
    assert sent == [("Basic bWU6cHc=", "k3y")] * 2 + [(None, None)]


def test_a_redirect_leads_only_to_http_and_not_for_ever(geosieve):
    local = geosieve.write("local.ndjson", '{"n": 1}')
    for location, message in [(local.as_uri(), "not to an HTTP URL"), ("/", "more than 10 times")]:
        with Service(lambda e, to=location: e.answer(301, Location=to)) as service:
            assert message in geosieve.query(f"SELECT n FROM '{service.url}'", status=1).stderr


def test_https_is_checked_and_never_left(geosieve, certificates):  # noqa: F811
    def respond(exchange):
        exchange.answer(302 if exchange.path == "/out" else 200, '{"n": 1}', Location=plain.url)

    c = certificates
    with Service(None) as plain, Service(respond, server_tls(c.server_cert, c.server_key)) as safe:
        trusting = f"WITH (ca_file = '{c.ca}')"
        assert geosieve.rows(f"SELECT n FROM '{safe.url}' {trusting}") == [{"n": 1}]
        assert "certificate" in geosieve.query(f"SELECT n FROM '{safe.url}'", status=1).stderr
        outcome = geosieve.query(f"SELECT n FROM '{safe.url}/out' {trusting}", status=1)
    assert "not to an HTTPS URL" in outcome.stderr
    assert not plain.requests


@pytest.mark.parametrize("options", ["read = 'file'", "read = 'lines'", "poll = '1 second'"])
def test_a_fault_at_the_start_is_an_error(geosieve, options):
    def fails(url):
        sql = f"SELECT * FROM '{url}?api_key=hunter2' WITH ({options})"
        outcome = geosieve.query(sql, status=1)
        assert "hunter2" not in outcome.stderr
        return outcome.stderr

    assert "Failed to connect" in fails(f"http://{HOST}:{free_port()}/a")
    with Service(lambda e: e.answer(404, f"there is no {e.path}")) as service:
        assert "answered 404" in fails(service.url)
    with Service(lambda e: e.begin_chunks(EVENTS)) as service:
        assert "set read = 'events'" in fails(service.url)


def in_pieces(exchange, content, seed):
    chance, content = random.Random(seed), content.encode()
    while content:
        size = chance.choice([1, 1, 2, 3, 7, 50, 400])
        exchange.chunk(content[:size])
        content = content[size:]


def test_lines_come_whole_and_at_once_however_they_are_cut(tmp_path):
    go_on = threading.Event()

    def respond(exchange):
        exchange.begin_chunks()
        exchange.chunk('{"n":0}\n{"n"')
        go_on.wait(DEADLINE_S)
        in_pieces(exchange, ":1}\r\n\r\n" + "\n".join(numbered(300, 2)), seed=1)
        exchange.chunk("")

    with Service(respond) as service:
        sql = f"SELECT n FROM '{service.url}' WITH (read = 'lines')"
        with running(tmp_path, sql) as query:
            wait_for_rows(query, 1)
            go_on.set()
            query.wait()
    assert column(query) == list(range(302))


def test_a_line_that_is_cut_short_or_too_long_is_rejected(geosieve):
    def respond(exchange):
        exchange.begin_chunks("text/csv")
        if exchange.number == 1:
            in_pieces(exchange, f"n,v\n1,100\n2,{'9' * 2000}\n3,300\n4,4", seed=2)
        else:
            exchange.chunk("n,v\n5,500\n")
            exchange.chunk("")

    with Service(respond) as service:
        options = "read = 'lines', format = 'csv', max_message_bytes = 100"
        outcome = geosieve.query(f"SELECT n::INTEGER AS n FROM '{service.url}' WITH ({options})")
    assert numbers(outcome) == [1, 3, 5]
    assert outcome.stats["rejected"] == 2
    assert "broke within this line" in outcome.stderr


def test_a_stream_may_be_packed(geosieve):
    packed = gzip.compress("\n".join(numbered(50_000)).encode())
    with Service(lambda e: e.answer(200, packed, Content_Encoding="gzip")) as service:
        outcome = geosieve.query(f"SELECT n FROM '{service.url}' WITH (read = 'lines')")
    assert numbers(outcome) == list(range(50_000))


@pytest.mark.parametrize("seed", range(3))
def test_events_are_read_as_the_standard_says(geosieve, seed):
    chance, expected, last_id = random.Random(seed), [], None
    lines = []
    for n in range(200):
        name = chance.choice([None, "enter", "exit"])
        fields = [f"event:{chance.choice(['', ' '])}{name}"] if name else []
        if chance.random() < 0.5:
            last_id = f"id: {n}"
            fields.append(f"id: {last_id}")
        fields += chance.sample([": a comment", "other: x", "retry: soon", "Data: 1"], 2)
        chance.shuffle(fields)
        body = chance.choice([[f'data: {{"n": {n}}}'], ["data:{", "data", f'data: "n": {n}}}']])
        lines += [*body, *fields, "", *chance.choice([[], [""], ["event: empty", ""]])]
        expected.append({"n": n, "_topic": name or "message", "_key": last_id})
    ending = ["\n", "\r", "\r\n"][seed]
    content = "\ufeff" + ending.join([*lines, 'data: {"n": "unfinished"}', ""])

    def respond(exchange):
        exchange.begin_chunks(f"{EVENTS}; charset=utf-8")
        in_pieces(exchange, content, seed)
        exchange.chunk("")

    with Service(respond) as service:
        options = "read = 'events', at_end = 'stop'"
        rows = geosieve.rows(f"SELECT n, _topic, _key FROM '{service.url}' WITH ({options})")
    assert rows == expected


def event(n):
    return f'id: {n}\ndata: {{"n": {n}}}\n\n'


def after_last_event(exchange):
    return int(exchange.headers.get("Last-Event-ID", -1)) + 1


def test_events_go_on_after_the_last_whole_one(geosieve):
    def respond(exchange):
        first = after_last_event(exchange)
        if first == 9:
            return exchange.begin(204)
        exchange.begin_chunks(EVENTS)
        oversized = f"data: {'x' * 50}\n" * 3 + "\n"
        exchange.chunk(
            f"retry: 10\n{oversized}" + "".join(map(event, range(first, first + 4)))[:-1]
        )

    with Service(respond) as service:
        options = "read = 'events', max_message_bytes = 100"
        outcome = geosieve.query(f"SELECT n FROM '{service.url}' WITH ({options})")
    assert numbers(outcome) == list(range(9))
    assert outcome.stats["rejected"] == 3


def test_a_short_retry_time_does_not_hammer_a_server_that_is_down(geosieve):
    def respond(exchange):
        exchange.close_connection = True
        if exchange.number == 1:
            exchange.begin_chunks(EVENTS)
            exchange.chunk("retry: 1\n" + event(0))
        elif exchange.number == 3:
            exchange.answer(204)

    with Service(respond) as service:
        assert numbers(geosieve.query(f"SELECT n FROM '{service.url}' WITH (read = 'events')")) == [
            0
        ]
    _, unanswered, last = service.requests
    assert last.time - unanswered.time >= 0.25


def test_events_reach_a_file_once_across_kills(tmp_path):
    def respond(exchange):
        exchange.begin_chunks(EVENTS)
        for n in range(after_last_event(exchange), 10**6):
            exchange.chunk(event(n))
            time.sleep(0.002)

    def written():
        path = tmp_path / "out.ndjson"
        return path.read_text().split("\n")[:-1] if path.exists() else []

    with Service(respond) as service:
        sql = f"SELECT n FROM '{service.url}' WITH (read = 'events')"
        for end in ("stop", "kill", "stop"):
            before = len(written())
            with running(tmp_path, sql, "--state", "state", "-o", "out.ndjson") as query:
                query.wait_until(lambda n=before: len(written()) > n + 50)
                getattr(query, end)()
    assert written() == numbered(len(written()))
    assert int(service.requests[-1].headers["Last-Event-ID"]) >= 50


@pytest.mark.parametrize(
    ("header", "condition", "versions"),
    [
        ("ETag", "If-None-Match", [f'W/"{n}"' for n in range(3)]),
        (
            "Last_Modified",
            "If-Modified-Since",
            [f"Wed, 01 May 2024 12:00:0{n} GMT" for n in range(3)],
        ),
    ],
)
def test_polling_takes_each_version_once(tmp_path, header, condition, versions):
    def respond(exchange):
        n = min(exchange.number // 3, 2)
        if exchange.number == 5:
            exchange.answer(500)
        elif exchange.headers[condition] == versions[n]:
            exchange.begin(304)
        else:
            body = json.dumps([{"n": 2 * n}, {"n": 2 * n + 1}], indent=2)
            exchange.answer(200, body, **{header: versions[n]})

    with Service(respond) as service:
        sql = f"SELECT n FROM '{service.url}' WITH (poll = '50 ms')"
        with running(tmp_path, sql) as query:
            query.wait_until(lambda: len(service.requests) >= 10)
            query.stop(status=0)
    assert column(query) == list(range(6))
    assert "answered 500" in query.stderr


def test_polling_keeps_to_its_interval_and_to_its_limit(geosieve):
    def respond(exchange):
        exchange.answer(200, numbered(1, exchange.number, 10**6 * (exchange.number == 2))[0])

    with Service(respond) as service:
        start = time.monotonic()
        options = "poll = '200 ms', max_message_bytes = 1000"
        outcome = geosieve.query(f"SELECT n FROM '{service.url}' WITH ({options}) LIMIT 3")
    assert numbers(outcome) == [1, 3, 4]
    assert outcome.stats["rejected"] == 1
    assert service.requests[3].time - start >= 0.6


def test_a_transit_feed_is_polled(geosieve, data):
    folder = data / "conformance" / "gtfs-rt"
    (feed,) = folder.glob("*.pb")
    options = f"proto = '{folder}/gtfs-realtime.proto', message = 'transit_realtime.FeedMessage'"
    with Service(lambda e: e.answer(200, feed.read_bytes())) as service:
        source = f"'{service.url}' WITH ({options}, poll = '10 ms')"
        rows = geosieve.rows(f"SELECT len(entity) AS vehicles FROM {source} LIMIT 2")
    assert rows == [{"vehicles": 268}] * 2


@pytest.mark.slow
@prompt_peer
def test_a_stalled_sink_slows_the_server_and_is_not_taken_for_silence(tmp_path):
    sent = []

    def respond(exchange):
        exchange.begin_chunks()
        for start in itertools.count(0, 100):
            exchange.chunk("\n".join(numbered(100, start, padding=1000)) + "\n")
            sent.append(start)

    with Service(respond) as service:
        sql = f"SELECT * FROM '{service.url}' WITH (read = 'lines', stall_timeout = '2 seconds')"
        with running(tmp_path, sql, stdout=subprocess.PIPE) as query:
            count = 100 * wait_until_steady(lambda: len(sent), "the server to be slowed")
            time.sleep(2)
            assert query.memory_kb < 200_000
            got = [json.loads(query.child.stdout.readline())["n"] for _ in range(count + 1000)]
    assert got == list(range(count + 1000))
    assert len(service.requests) == 1


def test_a_download_with_a_token_for_a_name_keeps_its_format(geosieve):
    with Service(lambda e: e.answer(200, gzip.compress(b"n\tx\n1\t2,3\n"))) as service:
        sql = f"SELECT x, _file FROM '{service.url}/a.9f86d081884c7d65.tsv.gz'"
        assert geosieve.rows(sql) == [{"x": "2,3", "_file": f"{service.url}/***.tsv.gz"}]


def test_a_download_allows_no_coding_that_it_cannot_undo(geosieve):
    def respond(exchange):
        if exchange.headers.get("Accept-Encoding", "*") in ("*", "deflate"):
            return exchange.answer(200, zlib.compress(b"n\n1\n"), Content_Encoding="deflate")
        exchange.answer(200, "n\n1\n")

    with Service(respond) as service:
        assert geosieve.rows(f"SELECT n FROM '{service.url}/a.csv'") == [{"n": 1}]


def test_word_that_a_file_is_not_ready_is_not_taken_for_the_file(geosieve):
    with Service(lambda e: e.answer(202, '{"status": "pending"}')) as service:
        outcome = geosieve.query(f"SELECT * FROM '{service.url}/a.json'", status=1)
    assert "the file is not ready" in outcome.stderr
