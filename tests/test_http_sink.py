"""Posting to a web service."""

import base64
import csv
import io
import json
import subprocess
import threading

import msgpack
import pytest

from servers import HOST, free_port, running
from stalls import prompt_peer
from web_support import (
    Service,
    certificates,  # noqa: F401
    no_proxy,  # noqa: F401
    numbered,
    server_tls,
    wait_until_steady,
)


def accept(exchange):
    exchange.answer(204)


def posting(geosieve, url, options="", count=3):
    geosieve.write("in.ndjson", "\n".join(numbered(count)))
    options = f"WITH ({options})" if options else ""
    return f"CREATE SOURCE s FROM 'in.ndjson'; CREATE SINK o FROM s TO '{url}' {options}"


def numbers(requests):
    return [json.loads(request.body)["n"] for request in requests]


def test_each_record_is_a_post_in_order(geosieve):
    with Service(accept) as service:
        outcome = geosieve.query(posting(geosieve, f"{service.url}/in/a%20b?x=1&y", count=200))
    assert numbers(service.requests) == list(range(200))
    assert {(r.method, r.path, r.headers["Content-Type"]) for r in service.requests} == {
        ("POST", "/in/a%20b?x=1&y", "application/json")
    }
    assert outcome.stats["written"] == 200


@pytest.mark.parametrize(
    ("form", "content_type", "read"),
    [
        ("json", "application/json", json.loads),
        ("ndjson", "application/x-ndjson", lambda body: list(map(json.loads, body.splitlines()))),
        ("msgpack", "application/msgpack", lambda body: list(msgpack.Unpacker(io.BytesIO(body)))),
        ("csv", "text/csv", lambda body: list(csv.DictReader(io.StringIO(body.decode())))),
        (
            "geojson",
            "application/geo+json",
            lambda body: [feature["properties"] for feature in json.loads(body)["features"]],
        ),
    ],
)
def test_a_batch_is_a_document_of_its_format(geosieve, form, content_type, read):
    geosieve.write("in.csv", "n,lon,lat\n" + "".join(f"{n},1,2\n" for n in range(25)))
    with Service(accept) as service:
        geosieve.query(
            f"CREATE SOURCE s FROM 'in.csv'; CREATE SINK o FROM s TO '{service.url}' "
            f"WITH (format = '{form}', batch = 10)"
        )
    batches = [read(request.body) for request in service.requests]
    assert [int(row["n"]) for batch in batches for row in batch] == list(range(25))
    assert max(map(len, batches)) == 10
    assert service.requests[0].headers.get_content_type() == content_type


def test_a_busy_service_is_asked_again_when_it_says(geosieve):
    def respond(exchange):
        if exchange.number == 2:
            exchange.answer(429, Retry_After=1)
        elif exchange.number == 4:
            exchange.answer(503)
        elif exchange.number == 5:
            exchange.close_connection = True
        else:
            exchange.answer(200, "fine")

    with Service(respond) as service:
        outcome = geosieve.query(posting(geosieve, service.url, count=4))
    assert numbers(service.requests) == [0, 1, 1, 2, 2, 2, 3]
    assert service.requests[2].time - service.requests[1].time >= 1
    assert "answered 429" in outcome.stderr


def test_a_silent_service_is_asked_again(geosieve):
    with Service(lambda e: e.hold() if e.number == 1 else accept(e)) as service:
        outcome = geosieve.query(posting(geosieve, service.url, "stall_timeout = '300 ms'"))
    assert numbers(service.requests)[:2] == [0, 0]
    assert set(numbers(service.requests)) == {0, 1, 2}
    assert "stall_timeout" in outcome.stderr


@pytest.mark.parametrize("status", [302, 400, 401, 404, 413])
def test_any_other_refusal_fails_the_run(geosieve, status):
    with Service(lambda e: e.answer(status, "no such tenant", Location="/else")) as service:
        outcome = geosieve.query(posting(geosieve, service.url), status=1)
    assert len(service.requests) == 1
    assert f"answered {status}" in outcome.stderr
    assert "no such tenant" in outcome.stderr


@pytest.mark.parametrize(
    ("user", "options", "header", "value"),
    [
        ("", "token = 'hunter2'", "Authorization", "Bearer hunter2"),
        ("", "headers = 'A: b\nX-Key: hunter2'", "X-Key", "hunter2"),
        ("me:hunter2@", "", "Authorization", "Basic " + base64.b64encode(b"me:hunter2").decode()),
    ],
)
def test_credentials_are_sent_but_never_shown(geosieve, user, options, header, value):
    with Service(lambda e: e.answer(401, f"bad: {e.headers[header]}")) as service:
        url = service.url.replace("//", "//" + user)
        outcome = geosieve.query(posting(geosieve, url, options), status=1)
    assert service.requests[0].headers[header] == value
    assert "check the token or password" in outcome.stderr
    assert "hunter2" not in outcome.stderr
    assert value.split()[-1] not in outcome.stderr


def test_a_post_follows_a_redirect_abroad_without_credentials(geosieve):
    with (
        Service(accept) as abroad,
        Service(lambda e: e.answer(307, Location=abroad.url + "/new")) as home,
    ):
        geosieve.query(posting(geosieve, home.url, "token = 't0k', headers = 'X-Key: k3y'"))
    assert numbers(abroad.requests) == [0, 1, 2]
    assert all(r.headers["X-Key"] and r.headers["Authorization"] for r in home.requests)
    assert not any(r.headers["X-Key"] or r.headers["Authorization"] for r in abroad.requests)


def test_a_wrong_address_is_an_error_at_the_start(geosieve):
    port = free_port()
    outcome = geosieve.query(posting(geosieve, f"http://{HOST}:{port}/"), status=1)
    assert f"connect to {HOST} port {port}" in outcome.stderr


def test_certificates_are_checked_both_ways(geosieve, certificates):  # noqa: F811
    c = certificates
    mine = f"cert_file = '{c.client_cert}', key_file = '{c.client_key}'"
    with Service(accept, server_tls(c.server_cert, c.server_key, c.ca)) as service:
        for options in (mine, f"{mine}, ca_file = '{c.other_ca}'"):
            outcome = geosieve.query(posting(geosieve, service.url, options), status=1)
            assert "certificate" in outcome.stderr
        assert not service.requests
        geosieve.query(posting(geosieve, service.url, f"{mine}, ca_file = '{c.ca}'"))
    assert numbers(service.requests) == [0, 1, 2]
    with Service(accept, server_tls(c.stranger_cert, c.stranger_key)) as stranger:
        outcome = geosieve.query(posting(geosieve, stranger.url, f"ca_file = '{c.ca}'"), status=1)
    assert "does not match" in outcome.stderr


@pytest.mark.parametrize("fault", ["address", "authority", "name", "no certificate", "own"])
@prompt_peer
def test_what_a_handshake_shows_is_an_error_before_any_record(tmp_path, certificates, fault):  # noqa: F811
    """In TLS 1.3, a server turns a client down only after the client's part of the handshake."""
    c = certificates
    mine = f", cert_file = '{c.client_cert}', key_file = '{c.client_key}'"
    options = f"ca_file = '{c.other_ca if fault == 'authority' else c.ca}'"
    pair = (c.stranger_cert, c.stranger_key) if fault == "name" else (c.server_cert, c.server_key)
    with Service(accept, server_tls(*pair, c.other_ca if fault == "own" else c.ca)) as service:
        url = f"https://{HOST}:{free_port()}" if fault == "address" else service.url
        options += mine * (fault != "no certificate")
        sql = f"CREATE SINK o FROM '-' TO '{url}' WITH ({options})"
        with running(tmp_path, sql, stdin=subprocess.PIPE) as query:
            assert f"error: {url}: " in query.wait(1).stderr
        assert not service.requests


def test_a_restart_of_the_service_loses_nothing(tmp_path):
    def accept_and_close(exchange):
        exchange.answer(204, Connection="close")

    port = free_port()
    sql = f"CREATE SOURCE s FROM '-'; CREATE SINK o FROM s TO 'http://{HOST}:{port}'"
    query = running(tmp_path, sql, stdin=subprocess.PIPE, bufsize=0)

    def feed(start):
        query.child.stdin.write("".join(f"{line}\n" for line in numbered(5, start)).encode())

    try:
        with Service(accept_and_close, port=port) as first:
            query.start()
            feed(0)
            query.wait_until(lambda: len(first.requests) == 5)
        feed(5)
        query.child.stdin.close()
        query.wait_until(lambda: "connecting again" in query.stderr)
        with Service(accept, port=port) as second:
            query.wait()
    finally:
        query.kill()
    assert numbers(first.requests + second.requests) == list(range(10))


@pytest.mark.slow
def test_a_stalled_service_stops_the_source(tmp_path):
    release = threading.Event()
    with Service(lambda e: release.wait() and accept(e)) as service:
        sql = (
            "CREATE SOURCE s FROM 'demo://trips' WITH (rows = 100000000); "
            f"CREATE SINK o FROM s TO '{service.url}' WITH (batch = 100)"
        )
        with running(tmp_path, sql) as query:
            query.wait_until(lambda: service.requests)
            assert wait_until_steady(lambda: query.memory_kb, "flat memory") < 200_000
            assert len(service.requests) == 1
            release.set()
            query.wait_until(lambda: len(service.requests) > 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("listen = true", "an HTTP sink cannot listen"),
        ("batch = 0", "batch must be at least 1"),
        ("origins = '*'", "has no use for the option origins"),
        ("headers = 'A: b\nhunter2'", "line 2 of headers"),
        ("token = 'hunter2\nA: b'", "token takes one line"),
        ("token = 'hunter2', user = 'me'", "not both"),
    ],
)
def test_wrong_options_are_sql_errors(geosieve, options, message):
    outcome = geosieve.query(posting(geosieve, f"http://{HOST}:{free_port()}", options), status=2)
    assert message in outcome.stderr
    assert "hunter2" not in outcome.stderr
