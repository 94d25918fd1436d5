"""What the server refuses, and what cannot hold it up. SQL's confinement has tests of its own."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus

from peers import listener
from servers import HOST, free_port, is_listening
from serving import PINGS, Server, answer_of, events_path, ping
from stalls import prompt_peer

ENDLESS = "FROM 'demo://vessels' WITH (rows = 1000000000000)"
SLOW = "SELECT MMSI FROM 'demo://vessels' WITH (rate = 1) LIMIT 100000"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, "--host", "maps.test") as running:
        running.sql(PINGS)
        yield running


def head_of(server, line, *more):
    lines = [f"{line} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {server.token}", *more]
    return "".join(f"{line}\r\n" for line in [*lines, ""]).encode()


def all_from(peer):
    """Until the server closes the connection."""
    data = b""
    try:
        while more := peer.recv(1 << 16):
            data += more
    except ConnectionResetError:
        pass
    return data


def refusal_of_websocket(server, **options):
    with pytest.raises(InvalidStatus) as refusal:
        server.websocket("pings", **options)
    return refusal.value.response.status_code


def test_it_listens_on_loopback_and_makes_its_own_token(tmp_path, geosieve):
    tokens = set()
    for _ in range(2):
        with Server(tmp_path, token=None) as server:
            assert re.fullmatch(f"{server.url}/#token=[0-9a-f]{{32}}", server.addresses[0])
            rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            bound = [
                row[1]
                for row in rows
                if row[1].endswith(f":{server.http_port:04X}") and row[3] == "0A"
            ]
            assert bound == [f"0100007F:{server.http_port:04X}"] and server.nodes() == {}
            tokens.add(server.token)
    assert len(tokens) == 2
    # The help and the default are one constant. No test may take that port.
    assert "Default: 127.0.0.1:8080." in geosieve.run("--help").stdout


def test_a_token_from_the_environment_is_not_printed(tmp_path):
    with Server(tmp_path, token=None, env=os.environ | {"GEOSIEVE_TOKEN": "hush"}) as server:
        server.token = "hush"
        assert server.nodes() == {}
        assert "hush" not in server.stderr


def test_wrong_flags_are_named(geosieve):
    for flags, words in [
        (["--listen", "8080"], "--listen takes HOST:PORT"),
        (["--token", "a b"], "a token is"),
        (["--token", ""], "a token is"),
        (["--limit", "queries=0"], "queries takes 1 to"),
        (["--limit", "query=1"], "one of body_bytes"),
        (["--tiles", "https://tiles.test; script-src */{z}/{x}/{y}"], "--tiles takes"),
        (["--attribution", "Me"], "is for --tiles"),
        (["--root", "absent"], "--root"),
        (["--demo", "a.sql"], "either"),
    ]:
        assert words in geosieve.run("serve", *flags, status=2).stderr
    with listener() as taken:
        address = f"{HOST}:{taken.getsockname()[1]}"
        said = geosieve.run("serve", "--listen", address, status=1).stderr
        assert f"{address}: cannot listen" in said and "another address with --listen" in said


def test_only_the_very_token_is_taken(server):
    token = server.token
    wrong = [None, "", "Bearer", "Bearer ", token, f"Basic {token}", f"Bearer {token[:-1]}"]
    wrong += [f"Bearer {token}x", f"Bearer {token * 2}", f"Bearer {token.upper()}"]
    for shown in wrong:
        refused = server.request("DELETE", "/v1/nodes/pings", None, {"Authorization": shown}, 401)
        assert refused.headers["WWW-Authenticate"] == "Bearer"
    bare = {"Authorization": None}
    server.request("GET", f"/v1/nodes?access_token={token}&token={token}", None, bare, 401)
    server.request(
        "GET", "/v1/nodes", None, bare | {"Sec-WebSocket-Protocol": f"bearer.{token}"}, 401
    )
    server.request("GET", "/v1/nodes", None, {"Authorization": f"bearer {token}"}, 200)
    for protocols in (None, ["geosieve"], ["geosieve", f"bearer.{token}x"]):
        assert refusal_of_websocket(server, subprotocols=protocols) == 401
    header = {"Authorization": f"Bearer {token}"}
    server.websocket("pings", subprotocols=None, additional_headers=header).close()
    with server.websocket("pings") as subscriber:
        assert subscriber.connection.subprotocol == "geosieve"


def test_the_longest_token_fits_a_websocket(tmp_path):
    with Server(tmp_path, token="x." * 50) as server:
        server.sql(PINGS)
        server.websocket("pings").close()


def test_a_foreign_host_is_refused(server):
    for path in ("/", "/healthz", "/v1/nodes"):
        for host in (
            "evil.test",
            "localhost.evil.test",
            "127.0.0.1.evil.test",
            "localhost:1@x",
            "",
        ):
            assert "Host" in server.request("GET", path, None, {"Host": host}, 403).error
        for host in ("localhost", "LOCALHOST:1", "[::1]:80", "192.0.2.1:8080", "maps.test"):
            server.request("GET", path, None, {"Host": host}, 200)
    with server.dial() as peer:
        upgrade = ("Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13")
        head = head_of(
            server, f"GET {events_path('pings')}", *upgrade, f"Sec-WebSocket-Key: {'A' * 22}=="
        )
        peer.sendall(head.replace(b"localhost", b"evil.test"))
        assert all_from(peer).startswith(b"HTTP/1.1 403")


def test_a_foreign_origin_is_refused(server):
    for origin in ("http://evil.test", "null", f"http://{HOST}:1", f"{server.url}.evil.test"):
        refused = server.request("POST", "/v1/sql", "DROP SOURCE pings", {"Origin": origin}, 403)
        assert "Access-Control-Allow-Origin" not in refused.headers
        assert refusal_of_websocket(server, origin=origin) == 403
    server.request("GET", "/v1/nodes/pings", None, {"Origin": server.url}, 200)
    server.request(
        "GET", "/v1/nodes", None, {"Host": "maps.test", "Origin": "https://maps.test"}, 200
    )
    server.websocket("pings", origin=server.url).close()


def test_every_answer_forbids_sniffing_framing_and_foreign_scripts(tmp_path):
    tiles = "https://{s}.tiles.test:8443/{z}/{x}/{y}.png"
    with Server(tmp_path, "--tiles", tiles) as server:
        about = server.get("/v1/server")
        assert about.json["tiles"] == {"url": tiles, "attribution": "tiles.test"}
        for answer in (about, server.get("/"), server.get("/leaflet.js"), server.get("/<b>", 404)):
            assert answer.headers["X-Content-Type-Options"] == "nosniff"
            policy = dict(
                p.split(" ", 1) for p in answer.headers["Content-Security-Policy"].split("; ")
            )
            assert policy["default-src"] == "'self'" and policy["frame-ancestors"] == "'none'"
            assert policy["img-src"].split()[-1] == "https://*.tiles.test:8443"
            assert "script-src" not in policy
        script = server.get("/leaflet.js")
        assert script.headers.get_content_type() == "text/javascript"
        assert script.body == Path("/usr/share/javascript/leaflet/leaflet.esm.min.js").read_bytes()


def test_no_answer_holds_a_secret(tmp_path):
    ports = [free_port() for _ in range(2)]
    options = "listen = true, example = '{\"a\": 1}', token ="
    (tmp_path / "job.sql").write_text(f"""DECLARE $word DEFAULT 'first-secret';
      CREATE SOURCE own FROM 'http://{HOST}:{ports[0]}' WITH ({options} $word)""")
    with Server(tmp_path, "job.sql", "--allow", f"{HOST}:{ports[1]}") as server:
        made = f"CREATE SOURCE theirs FROM 'http://me:second-secret@{HOST}:{ports[1]}'"
        answers = [
            server.sql(f"{made} WITH ({options} 'third-secret' oops)", 400),
            server.sql(f"{made} WITH ({options} 'third-secret')", 400),
            server.sql(f"{made} WITH (listen = true, format = 'nmea')"),
            *map(server.get, ("/v1/nodes", "/v1/nodes/own", "/v1/server", "/metrics", "/")),
        ]
        assert "***" in server.node("theirs")["sql"]
    said = "".join(f"{answer.headers}{answer.body}" for answer in answers)
    assert "-secret" not in said + server.stderr and server.token not in said


def test_a_body_has_a_stated_size_within_the_limit(tmp_path):
    with Server(tmp_path, limits={"body_bytes": 100}) as server:
        assert server.rows("SELECT 1 AS n".ljust(100)) == [{"n": 1}]
        for size in (101, 5_000_000):
            assert "100 bytes" in server.sql("SELECT 1".ljust(size), 413).error
        server.request("POST", "/v1/sql", iter([b"SELECT 1"]), status=411)
        server.request("POST", "/v1/sql", "SELECT 1", {"Content-Encoding": "gzip"}, 415)
        with server.dial() as peer:
            peer.sendall(
                head_of(server, "POST /v1/sql", "Content-Length: 101", "Expect: 100-continue")
            )
            assert all_from(peer).startswith(b"HTTP/1.1 413")
        with server.dial() as peer:
            waits = ("Content-Length: 13", "Expect: 100-continue", "Connection: close")
            peer.sendall(head_of(server, "POST /v1/sql", *waits))
            assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            peer.sendall(b"SELECT 2 AS n")
            assert all_from(peer).endswith(b'{"n":2}\n')


@prompt_peer
def test_malformed_requests_harm_nobody(tmp_path):
    (tmp_path / "own.txt").write_text("not for the web")
    with Server(tmp_path, limits={"idle_s": 3}) as server:
        server.sql(PINGS)
        post = head_of(server, "POST /v1/sql", f"Content-Length: {len(SLOW)}") + SLOW.encode()
        requests = [
            b"\x00\xff" * 100,
            head_of(server, "GET /v1/nodes", "X-Long: " + "x" * 100_000),
            head_of(server, "GET /v1/nodes/%ff%00"),
            head_of(server, f"GET /../..{tmp_path}/own.txt"),
            head_of(server, "GET /v1/nodes", "Content-Length: 3") + b"abc",
            head_of(server, "POST /v1/sql", "Content-Length: -1"),
            head_of(server, "POST /v1/sql", "Content-Length: 99999999999999999999"),
            head_of(server, f"GET {events_path('pings')}?rows_per_second=0"),
            post + post,
        ]
        peers = [server.dial() for _ in requests]
        for peer, request in zip(peers, requests, strict=True):
            peer.sendall(request)
        for peer in peers:
            with peer:
                assert b" 200 OK" not in all_from(peer)
        server.wait_until(lambda: server.metric("queries") == 0)


def test_connections_and_subscribers_are_limited(tmp_path):
    with Server(tmp_path, limits={"connections": 3, "subscribers": 2}) as server:
        server.sql(PINGS)
        with server.events("pings"), server.websocket("pings"):
            assert "2 subscribers" in server.get(events_path("pings"), 503).error
            assert refusal_of_websocket(server) == 503
            query = server.send("POST", "/v1/sql", SLOW)
            # Until its request is read, it is a silent connection, and may be pushed out.
            server.wait_until(lambda: is_read(query))
            with server.dial() as peer:
                assert b"3 connections" in all_from(peer)
            query.close()
        server.wait_until(lambda: is_served(server) and server.node("pings")["subscribers"] == 0)
        silent = [server.dial() for _ in range(10)]
        server.get("/healthz")
        assert all_from(silent[0]) == b""
        for peer in silent:
            peer.close()


def is_read(connection):
    """Whether the server has taken all that was sent, by the kernel's table."""
    ends = [
        f"0100007F:{end[1]:04X}"
        for end in (connection.sock.getpeername(), connection.sock.getsockname())
    ]
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    queues = [row[4] for row in rows if row[1:3] in (ends, ends[::-1])]
    return set(queues) == {"00000000:00000000"}


def is_served(server):
    try:
        return server.get("/healthz", None).status == 200
    except ConnectionError:
        return False


@prompt_peer
def test_slow_and_idle_clients_are_hung_up_on(tmp_path):
    with Server(tmp_path, limits={"idle_s": 3}) as server:
        silent, half, idle, trickling, deaf = peers = [server.dial() for _ in range(5)]
        half.sendall(b"GET /healthz HTTP/1.1\r\nHost: loc")
        idle.sendall(head_of(server, "GET /healthz"))
        sql = f"SELECT * {ENDLESS}"
        deaf.sendall(head_of(server, "POST /v1/sql", f"Content-Length: {len(sql)}") + sql.encode())
        trickling.sendall(head_of(server, "POST /v1/sql", "Content-Length: 100000"))
        with pytest.raises(ConnectionError):
            server.wait_until(lambda: trickling.sendall(b" "))
        assert all_from(silent) == all_from(half) == b""
        assert all_from(idle).endswith(b'"ok"}\n')
        server.wait_until(
            lambda: server.metric("queries") == 0 and server.metric("connections") == 1
        )
        for peer in peers:
            peer.close()


@pytest.mark.threads
def test_queries_are_limited_and_end_when_their_clients_leave(tmp_path):
    with Server(tmp_path, limits={"queries": 2, "query_s": 100_000}) as server:
        server.sql(PINGS)
        first = server.send("POST", "/v1/sql", SLOW)
        server.wait_until(lambda: server.metric("queries") == 1)
        server.sql("CREATE STREAM s AS SELECT * FROM pings")
        second = server.send("POST", "/v1/sql", SLOW)
        server.wait_until(lambda: server.metric("queries") == 2)
        assert server.sql("SELECT 1", 503).headers["Retry-After"] == "1"
        server.push("pings", ping(1))
        server.wait_for("s", records=1)
        first.close()
        server.wait_until(lambda: server.metric("queries") == 1)
        server.sql("SELECT 1")
        server.stop(0)
        assert answer_of(second).status == 503


def test_what_takes_too_long_is_ended(tmp_path):
    port, mute = free_port(), listener()
    (tmp_path / "job.sql").write_text("CREATE SOURCE slow FROM 'demo://vessels' WITH (rate = 1)")
    addresses = [f"{HOST}:{port}", f"{HOST}:{mute.getsockname()[1]}"]
    flags = ("job.sql", "--allow", addresses[0], "--allow", addresses[1], "--threads", "1")
    with mute, Server(tmp_path, *flags, limits={"query_s": 1}) as server:
        many = "(SELECT MMSI FROM 'demo://vessels')"
        together = [
            SLOW,
            f"SELECT count(*) FROM {many} a JOIN {many} b ON true JOIN {many} c ON true",
            "CREATE TABLE t AS SELECT * FROM slow",
        ]
        answers = list(map(answer_of, [server.send("POST", "/v1/sql", sql) for sql in together]))
        together = [
            f"CREATE SOURCE s FROM 'tcp://{addresses[0]}' WITH (listen = true)",
            f"CREATE TABLE t FROM 'http://{addresses[1]}/a.csv' WITH (stall_timeout = '1 hour')",
        ]
        answers += map(answer_of, [server.send("POST", "/v1/sql", sql) for sql in together])
        for answer in answers:
            assert answer.status == 422 and "query_s" in answer.error
        assert list(server.nodes()) == ["slow"] and not is_listening(port)


def test_pushed_records_need_a_named_source(server):
    for sql in ("STREAM s AS SELECT * FROM 'app://other'", "SINK k FROM pings TO 'app://pings'"):
        assert "CREATE SOURCE" in server.sql(f"CREATE {sql}", 400).error


def test_warnings_that_come_late_are_in_a_trailer(tmp_path):
    (tmp_path / "a.csv").write_text("n,text\n" + f"1,{'x' * 100}\n" * 150_000 + "1,2,3\n")
    with Server(tmp_path, "--root", ".") as server, server.dial() as peer:
        sql = "SELECT * FROM 'a.csv'"
        more = (f"Content-Length: {len(sql)}", "Connection: close")
        peer.sendall(head_of(server, "POST /v1/sql", *more) + sql.encode())
        trailer = peer.makefile("rb").read().rpartition(b"\r\n0\r\n")[2]
    assert "a.csv:150002" in json.loads(trailer.removeprefix(b"Geosieve-Warnings:"))[0]


def test_nodes_are_limited(tmp_path):
    with Server(tmp_path, limits={"nodes": 2}) as server:
        server.sql(PINGS + "CREATE TABLE a AS SELECT 1 AS n")
        assert "2 nodes" in server.sql("CREATE STREAM b AS SELECT * FROM pings", 422).error
        server.sql("DROP TABLE a; CREATE STREAM b AS SELECT * FROM pings")


@pytest.mark.threads
def test_a_source_that_waits_for_its_first_message_holds_nothing_up(tmp_path):
    ports = [free_port() for _ in range(3)]
    sources = [f"FROM 'tcp://{HOST}:{port}' WITH (listen = true)" for port in ports]
    (tmp_path / "job.sql").write_text(f"CREATE SOURCE own {sources[0]}")
    allowed = [word for port in ports[1:] for word in ("--allow", f"{HOST}:{port}")]
    with Server(tmp_path, "job.sql", *allowed) as server:
        script = f"{PINGS} CREATE SOURCE a {sources[1]}; CREATE STREAM s AS SELECT n FROM a"
        heard = server.send("POST", "/v1/sql", script)
        unheard = server.send("POST", "/v1/sql", f"CREATE SOURCE b {sources[2]}")
        server.wait_until(lambda: all(map(is_listening, ports)))
        server.sql("CREATE TABLE t AS SELECT 1 AS n")
        assert server.rows("SELECT * FROM t") == [{"n": 1}]
        with socket.create_connection((HOST, ports[1])) as sender:
            sender.sendall(json.dumps({"n": 7}).encode() + b"\n")
            assert answer_of(heard).json["created"] == ["pings", "a", "s"]
            server.wait_for("s", records=1)
        server.push("pings", ping(1))
        server.stop(0)
        assert answer_of(unheard).status == 503


def test_a_script_that_waits_for_standard_input_holds_no_query_up(tmp_path):
    (tmp_path / "job.sql").write_text("CREATE STREAM s AS SELECT * FROM '-'")
    with Server(tmp_path, "job.sql", stdin=subprocess.PIPE) as server, server.child.stdin as pipe:
        assert server.rows("SELECT 1 AS n") == [{"n": 1}] and server.nodes() == {}
        pipe.write(b'{"n": 1}\n')
        pipe.close()
        server.wait_until(server.nodes)
        server.wait_for("s", state="finished", records=1)
