"""Reading from a WebSocket server, and from clients."""

import contextlib
import itertools
import json
import random
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from servers import DEADLINE_S, HOST, free_port, is_listening, running
from stalls import prompt_peer
from web_support import (
    certificates,  # noqa: F401
    column,
    no_proxy,  # noqa: F401
    numbered,
    server_tls,
    wait_for_rows,
    wait_until_steady,
    ws_client,
    ws_server,
)


def send_in_every_way(connection, count, seed=0):
    """Text and binary, whole and in fragments, small and larger than any buffer, between pings."""
    chance = random.Random(seed)
    for n in range(count):
        record = {"n": n, "pad": "é" * chance.choice([0, 10, 50, 5000, 70_000])}
        message = chance.choice([json.dumps(record, ensure_ascii=False), msgpack.packb(record)])
        cuts = sorted(chance.randrange(len(message) + 1) for _ in range(chance.choice([0, 1, 4])))
        parts = [message[a:b] for a, b in itertools.pairwise([0, *cuts, len(message)])]
        connection.send(parts if cuts else message)
        if n % 20 == 0:
            assert connection.ping().wait(DEADLINE_S)


@pytest.mark.parametrize("is_tls", [False, True])
def test_messages_of_every_kind_come_from_a_server(geosieve, certificates, is_tls):  # noqa: F811
    c = certificates
    tls = server_tls(c.server_cert, c.server_key) if is_tls else None
    options = "at_end = 'stop'" + is_tls * f", ca_file = '{c.ca}'"
    with ws_server(lambda connection: send_in_every_way(connection, 150), ssl=tls) as url:
        outcome = geosieve.query(f"SELECT n FROM '{url}' WITH ({options})")
    assert [row["n"] for row in outcome.rows] == list(range(150))
    assert outcome.stats["rejected"] == 0


def test_each_connection_subscribes_again(tmp_path):
    heard = []

    def handler(connection):
        heard.append(connection.recv())
        connection.send(numbered(1, len(heard))[0])
        if len(heard) == 1:
            connection.close(1011, "restarting for key hunter2hunter2")
        elif len(heard) == 2:
            connection.socket.sendall(b'\x01\x08{"n": 7}')
            connection.socket.shutdown(socket.SHUT_WR)
        elif len(heard) > 3:
            list(connection)

    subscription = '{"key": "hunter2hunter2"}'
    with ws_server(handler) as url:
        sql = f"SELECT n FROM '{url}' WITH (subscribe = '{subscription}')"
        with running(tmp_path, sql) as query:
            wait_for_rows(query, 4)
            query.stop(status=0)
    assert (column(query), heard) == ([1, 2, 3, 4], [subscription] * 4)
    assert "code 1011" in query.stderr
    assert "broke within this message" in query.stderr
    assert "hunter2" not in query.stderr


def test_a_source_outlasts_a_restart_of_its_server(tmp_path):
    port = free_port()
    query = running(tmp_path, f"SELECT n FROM 'ws://{HOST}:{port}'")
    with contextlib.ExitStack() as stack:
        with ws_server(lambda connection: connection.send('{"n": 1}'), port):
            stack.enter_context(query)
            wait_for_rows(query, 1)
        query.wait_until(lambda: "connecting again" in query.stderr)
        with ws_server(lambda connection: connection.send('{"n": 2}'), port):
            query.wait_until(lambda: 2 in column(query))


@pytest.mark.slow
@prompt_peer
def test_a_quiet_server_is_kept_while_it_answers_pings(tmp_path):
    connections = []

    def handler(connection):
        connections.append(connection)
        connection.send(numbered(1, len(connections))[0])
        if len(connections) == 1:
            time.sleep(4)
            connection.send('{"n": 0}')
            connection.protocol.recv_frame = lambda _: None
        with contextlib.suppress(ConnectionClosed):
            list(connection)

    with ws_server(handler) as url:
        sql = f"SELECT n FROM '{url}' WITH (stall_timeout = '3 seconds')"
        with running(tmp_path, sql) as query:
            wait_for_rows(query, 3)
    assert column(query) == [1, 0, 2]
    assert "stall_timeout" in query.stderr


def listening(folder, options="", sql="SELECT n, _topic FROM s", **popen):
    port = free_port()
    url = f"ws://{HOST}:{port}"
    source = f"CREATE SOURCE s FROM '{url}' WITH (listen = true{options and ', '}{options})"
    return url, running(folder, f"{source}; {sql}", port=port, **popen)


def test_the_messages_of_many_clients_stay_apart_and_in_order(tmp_path):
    def client(number):
        with ws_client(f"{url}/boat/{number}") as connection:
            send_in_every_way(connection, 40, seed=number)

    url, query = listening(tmp_path)
    with query, ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(8)))
        wait_for_rows(query, 320)
    rows = list(zip(column(query, "_topic"), column(query), strict=True))
    for number in range(8):
        assert [n for topic, n in rows if topic == f"boat/{number}"] == list(range(40))


@pytest.mark.parametrize("listens", [False, True])
def test_control_frames_may_come_between_the_fragments_of_a_message(tmp_path, listens):
    def send(connection):
        def fragments(n):
            for part in ("", '{"n":', "", f"{n}}}"):
                yield part
                connection.ping(f"{n} {part} {next(pings)}")
                connection.pong("unasked")

        pings = itertools.count()
        for n in range(3):
            connection.send(fragments(n))
        wait_for_rows(query, 3)

    with contextlib.ExitStack() as stack:
        if listens:
            url, query = listening(tmp_path)
            stack.enter_context(query)
            send(stack.enter_context(ws_client(url)))
        else:
            query = running(tmp_path, f"SELECT n FROM '{stack.enter_context(ws_server(send))}'")
            wait_for_rows(stack.enter_context(query), 3)
    assert column(query)[:3] == [0, 1, 2] and "rejected" not in query.stderr


def test_a_listener_asks_for_its_password_and_rejects_what_is_too_large(tmp_path):
    url, query = listening(tmp_path, "user = 'me', password = 'pw', max_message_bytes = 100")
    with query:
        with pytest.raises(InvalidStatus, match="401"), ws_client(url):
            pass
        with ws_client(url.replace("//", "//me:pw@")) as connection:
            for padding in (83, 84, 1_000_000, 83):
                connection.send(numbered(1, 83, padding)[0])
        wait_for_rows(query, 2)
        query.stop(status=0)
    assert len(numbered(1, 83, 83)[0]) == 100
    assert column(query) == [83, 83]
    assert query.stderr.count("over max_message_bytes") == 2


@pytest.mark.slow
@pytest.mark.parametrize("listens", [False, True])
def test_a_stalled_sink_slows_the_sender(tmp_path, listens):
    sent = []

    def flood(connection):
        with contextlib.suppress(ConnectionClosed):
            for n in itertools.count():
                connection.send(numbered(1, n, padding=10_000)[0])
                sent.append(n)

    with contextlib.ExitStack() as stack:
        if listens:
            url, query = listening(tmp_path, sql="SELECT * FROM s", stdout=subprocess.PIPE)
            stack.enter_context(query)
            connection = stack.enter_context(ws_client(url))
            stack.callback(query.kill)
            threading.Thread(target=flood, args=[connection], daemon=True).start()
        else:
            sql = f"SELECT * FROM '{stack.enter_context(ws_server(flood))}'"
            query = stack.enter_context(running(tmp_path, sql, stdout=subprocess.PIPE))
        count = wait_until_steady(lambda: len(sent), "the sender to be slowed") + 500
        assert query.memory_kb < 200_000
        got = [json.loads(query.child.stdout.readline())["n"] for _ in range(count)]
    assert got == list(range(count))


def test_one_process_feeds_another_over_tls(geosieve, certificates):  # noqa: F811
    """The one in the middle has two links with TLS, which must not disturb each other."""
    c, ports = certificates, [free_port(), free_port()]
    a, b = (f"wss://localhost:{port}" for port in ports)
    served = f"listen = true, cert_file = '{c.server_cert}', key_file = '{c.server_key}'"
    trust = f"ca_file = '{c.ca}'"
    relay = (
        f"CREATE SOURCE s FROM '{a}' WITH ({served}); "
        f"CREATE SINK o FROM s TO '{b}' WITH ({served}, min_viewers = 1)"
    )
    geosieve.write("in.ndjson", "\n".join(numbered(20_000)))
    sql = f"SELECT n FROM '{b}' WITH ({trust}) LIMIT 20000"
    with running(geosieve.folder, relay) as middle, contextlib.ExitStack() as stack:
        middle.wait_until(lambda: all(map(is_listening, ports)), "both ports")
        last = stack.enter_context(running(geosieve.folder, sql))
        geosieve.query(
            f"CREATE SOURCE s FROM 'in.ndjson'; CREATE SINK o FROM s TO '{a}' WITH ({trust})"
        )
        last.wait()
        middle.stop(status=0)
    assert column(last) == list(range(20_000))


def test_a_url_is_sent_whole_or_refused(geosieve):
    def tell_length(peer):
        peer.send(json.dumps({"n": len(peer.request.path)}))

    sql = "SELECT n FROM '{}/?{}' LIMIT 1"
    with ws_server(tell_length) as url:
        assert geosieve.rows(sql.format(url, "a" * 2028)) == [{"n": 2030}]
        assert "over 2030 bytes" in geosieve.query(sql.format(url, "a" * 2029), status=1).stderr
