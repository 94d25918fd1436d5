"""The other end of a TCP or UDP link, from Python's sockets."""

import contextlib
import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from servers import DEADLINE_S, HOST, free_port, running


def listener(port=None, host=HOST):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, port or free_port()), family=family)
    server.settimeout(DEADLINE_S)
    return server


def accept(server):
    peer, _ = server.accept()
    peer.settimeout(DEADLINE_S)
    return peer


def dial(port):
    return socket.create_connection((HOST, port), DEADLINE_S)


def datagram_socket(port=0):
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.settimeout(DEADLINE_S)
    peer.bind((HOST, port))
    return peer


def url_of(peer):
    host, port = peer.getsockname()[:2]
    scheme = "udp" if peer.type == socket.SOCK_DGRAM else "tcp"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def read_to_end(peer):
    with peer, peer.makefile("rb") as stream:
        return stream.read()


def read_line(peer):
    line = b""
    while not line.endswith(b"\n"):
        byte = peer.recv(1)
        assert byte, f"the stream ended after {line}"
        line += byte
    return line


def waiting_datagrams(peer):
    """On loopback, all that has been sent is there already."""
    peer.setblocking(False)
    datagrams = []
    with contextlib.suppress(BlockingIOError):
        while True:
            datagrams.append(peer.recv(65536))
    return datagrams


@contextlib.contextmanager
def collector(host=HOST):
    """A URL, and the future of all that its first caller sends."""
    with listener(host=host) as server, ThreadPoolExecutor(1) as pool:
        try:
            yield url_of(server), pool.submit(lambda: read_to_end(accept(server)))
        finally:
            server.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def relay(server_port, cuts, port=None):
    """Passes connections on. It cuts one, in place of the answer, if `cuts(request)` is true."""

    def pump(source, target, doomed, is_request):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and (is_request or not doomed.is_set()):
                if is_request and cuts(data):
                    doomed.set()
                target.sendall(data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve():
        with contextlib.suppress(OSError), contextlib.ExitStack() as ends:
            while True:
                client = ends.enter_context(door.accept()[0])
                server = ends.enter_context(socket.create_connection((HOST, server_port)))
                doomed = threading.Event()
                for way in ((client, server, doomed, True), (server, client, doomed, False)):
                    threading.Thread(target=pump, args=way, daemon=True).start()

    port = port or free_port()
    with socket.create_server((HOST, port)) as door:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield port
        finally:
            door.shutdown(socket.SHUT_RDWR)
            thread.join()


def line(n):
    return json.dumps({"n": n}, separators=(",", ":")).encode() + b"\n"


def relaying(folder, url, *flags, **options):
    """A query that sends on what feed() gives it."""
    return running(folder, "SELECT * FROM '-'", "-o", url, *flags, stdin=subprocess.PIPE, **options)


def feed(query, *numbers):
    query.child.stdin.write(b"".join(map(line, numbers)))
    query.child.stdin.flush()


def wait_for_stall(peer, query):
    """Waits until the query has done and sent nothing over many looks."""
    looks = []

    def look():
        waiting = len(peer.recv(1 << 24, socket.MSG_PEEK))
        with open(f"/proc/{query.child.pid}/stat") as stat:
            ticks = sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))
        looks.append((waiting, ticks))
        return len(looks) > 100 and looks[-100][0] == waiting and ticks - looks[-100][1] < 10

    query.wait_until(look, "a stall")
