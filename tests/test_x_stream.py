"""examples/x_stream.sql, against a local server that follows X's published protocol."""

import json
import os
import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from conftest import BUILD, ROOT
from servers import Process
from stalls import prompt_peer
from web_support import Service, no_proxy, wait_for_rows  # noqa: F401

TOKEN = "AAAA%2Fhunter2"
DISCONNECT = {
    "title": "operational-disconnect",
    "disconnect_type": "UpstreamOperationalDisconnect",
    "detail": "This stream has been disconnected upstream for operational reasons.",
}


def post(number, point=None, box=None):
    data = {
        "id": str(1_700_000_000_000_000_001 + number),
        "text": f"rain ☔ {number}\r\nagain",
        "author_id": "42",
        "lang": "en",
        "created_at": f"2024-05-01T12:00:{number:02}.000Z",
        "geo": {},
    }
    message = {"data": data, "matching_rules": [{"id": "7", "tag": "weather"}]}
    if point:
        data["geo"]["coordinates"] = {"type": "Point", "coordinates": point}
    if box:
        data["geo"]["place_id"] = "01a9"
        geo = {"type": "Feature", "bbox": box, "properties": {}}
        place = {"id": "01a9", "full_name": "Somewhere", "country_code": "US", "geo": geo}
        message["includes"] = {"places": [place]}
    return message


def send(exchange, *messages):
    for message in messages:
        exchange.chunk(json.dumps(message, ensure_ascii=False) + "\r\n")


def x_server(*connections):
    """Each of `connections` deals with one authorised request; later ones get heartbeats."""

    def respond(exchange):
        if exchange.headers["Authorization"] != f"Bearer {TOKEN}":
            exchange.answer(401, '{"title":"Unauthorized","status":401}')
        elif exchange.number <= len(connections):
            connections[exchange.number - 1](exchange)
        else:
            exchange.begin_chunks()
            beat(exchange, threading.Event())

    return Service(respond)


def beat(exchange, until):
    while not until.wait(0.05):
        exchange.chunk("\r\n")


def streaming(*messages, then=lambda exchange: exchange.hold()):
    def connection(exchange):
        exchange.begin_chunks()
        exchange.chunk("\r\n")
        send(exchange, *messages)
        then(exchange)

    return connection


def adapter(folder, server, token=TOKEN, stall="30 seconds"):
    sql = (ROOT / "examples" / "x_stream.sql").read_text()
    sql = sql.replace("https://api.x.com", server.url).replace("30 seconds", stall)
    assert sql.count("://") == 1 and server.url in sql
    (folder / "x.sql").write_text(sql)
    environment = os.environ | {"X_BEARER_TOKEN": token}
    return Process([BUILD / "geosieve", "run", "x.sql"], folder, env=environment)


def ids(query):
    return [json.loads(line)["featureOfInterest"]["properties"]["id"] for line in query.lines]


PLACES = [
    ({}, None),
    ({"point": [-73.99, 40.75], "box": [-74.5, 40.5, -73.5, 41]}, [-73.99, 40.75]),
    ({"box": [-74.5, 40.5, -73.5, 41]}, [-74, 40.75]),
    ({"box": [177, -20, -178, -16]}, [179.5, -18]),
    ({"box": [179, 51, -171, 53]}, [-176, 52]),
]


@pytest.mark.parametrize("first", [[], [{"errors": [DISCONNECT]}], [post(9, [1, 2], [0, 0, 2, 4])]])
def test_posts_become_observations_whatever_comes_first(geosieve, first):
    posts = [post(number, **where) for number, (where, _) in enumerate(PLACES)]
    with x_server(streaming(*first, *posts)) as x, adapter(geosieve.folder, x) as query:
        wait_for_rows(query, len(posts) + sum("data" in message for message in first))
        query.stop(status=0)
    lines = query.lines[-len(posts) :]
    for line, sent, (where, position) in zip(lines, posts, PLACES, strict=True):
        observation = json.loads(line)
        feature = observation["featureOfInterest"]
        assert feature["geometry"] == (position and {"type": "Point", "coordinates": position})
        assert feature["properties"]["id"] == sent["data"]["id"]
        assert feature["properties"]["is_exact"] == ("point" in where)
        assert feature["properties"]["bbox"] == where.get("box")
        assert observation["phenomenonTime"] == sent["data"]["created_at"].replace(".000", "")
        assert observation["result"]["data"] == {"text": sent["data"]["text"], "lang": "en"}
    checked = geosieve.rows("SELECT is_observation(o) AS is_one FROM '-' o", stdin=query.stdout)
    assert all(row["is_one"] for row in checked)
    assert all("stopped" in line for line in query.stderr.splitlines() if "warning" in line)
    target = urlsplit(x.requests[0].path)
    assert target.path == "/2/tweets/search/stream"
    assert parse_qs(target.query)["expansions"] == ["geo.place_id"]


def test_an_error_object_is_kept_and_the_stream_goes_on(tmp_path):
    first = streaming(post(0), {"errors": [DISCONNECT]}, then=lambda exchange: exchange.chunk(""))
    with x_server(first, streaming(post(1))) as x, adapter(tmp_path, x) as query:
        wait_for_rows(query, 2)
        query.stop(status=0)
    assert ids(query) == [post(0)["data"]["id"], post(1)["data"]["id"]]
    assert json.loads((tmp_path / "x_problems.ndjson").read_text())["problem"] == DISCONNECT


@pytest.mark.slow
@prompt_peer
def test_heartbeats_keep_the_connection_and_silence_ends_it(tmp_path):
    def beat_then_stall(exchange):
        enough = threading.Event()
        threading.Timer(3, enough.set).start()
        beat(exchange, enough)
        send(exchange, post(1))
        exchange.hold()

    connections = streaming(post(0), then=beat_then_stall), streaming(post(2))
    with x_server(*connections) as x, adapter(tmp_path, x, stall="2 seconds") as query:
        wait_for_rows(query, 3)
    assert ids(query) == [post(n)["data"]["id"] for n in range(3)]
    assert x.requests[1].time - x.requests[0].time >= 5
    assert "stall_timeout" in query.stderr


@pytest.mark.slow
def test_the_waits_between_attempts_are_no_shorter_than_x_asks(tmp_path):
    def hang_up(exchange):
        exchange.close_connection = True

    connections = (
        streaming(post(0), then=hang_up),
        hang_up,
        hang_up,
        lambda exchange: exchange.answer(503),
        streaming(post(1)),
    )
    with x_server(*connections) as x, adapter(tmp_path, x) as query:
        wait_for_rows(query, 2)
    times = [request.time for request in x.requests]
    assert all(times[i + 1] - times[i] >= least for i, least in [(1, 0.25), (2, 0.5), (3, 5)])


@pytest.mark.parametrize("is_first", [True, False])
def test_a_wrong_token_fails_the_run(tmp_path, is_first):
    connections = streaming(post(0), then=lambda _: None), lambda e: e.answer(401, "Unauthorized")
    token = "hunter3" if is_first else TOKEN
    with x_server(*connections) as x, adapter(tmp_path, x, token) as query:
        query.wait(status=1)
    assert len(x.requests) == (1 if is_first else 2)
    assert "answered 401" in query.stderr
    assert "hunter" not in query.stderr
