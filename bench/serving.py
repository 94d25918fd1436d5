"""What subscribers cost a query that runs in the server."""

import json
import selectors
import socket
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import inputs
import live
import report
from broker_servers import HOST
from contenders import quoted
from inputs import Setup
from measure import BenchmarkError
from report import Target, at_most

SUBSCRIBERS = 50
COST_PERCENT = 20
GROWTH_MB = 5
COPIES = 2000  # so that the query never runs dry
TURN_S = 2
WARM_S = 10  # in which the log that subscribers share comes to its full size
LONG_S = 15  # in which what a subscriber is sent comes to over twice GROWTH_MB
GLANCE_S = 0.07  # no divisor of a second, so that it meets every phase of making a snapshot
TOKEN = "bench"
STREAMS = {"points": "records", "cells": "snapshots"}


def script(trips: Path) -> str:
    return f"""CREATE SOURCE trips FROM {quoted(trips)} WITH (rate = 1e12, lateness = 'all');
        CREATE STREAM points AS SELECT trip_distance AS miles, fare_amount AS fare FROM trips;
        CREATE STREAM cells AS SELECT ST_GeoHash(geom, 7) AS cell, count(*) AS trips,
            avg(miles) AS miles, ST_GeomFromGeoHash(cell) AS geom
        FROM points GROUP BY cell"""


@dataclass(frozen=True)
class Turn:
    records_per_s: float
    processor_ns: float  # of the server, for each record
    rows_per_s: float  # that each subscriber got
    mb_per_s: float  # that all got


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def records(self) -> int:
        connection = HTTPConnection(HOST, self.port)
        connection.request("GET", "/v1/nodes/trips", headers={"Authorization": f"Bearer {TOKEN}"})
        node: dict[str, Any] = json.load(connection.getresponse())
        connection.close()
        if node.get("state", "running") != "running":
            raise BenchmarkError(f"the query is not running: {node}")
        return int(node["counters"]["records"]) if "counters" in node else 0

    def processor_s(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def memory_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6

    def subscribe(self, stream: str) -> socket.socket:
        peer = socket.create_connection((HOST, self.port))
        head = f"Host: {HOST}\r\nAuthorization: Bearer {TOKEN}"
        peer.sendall(f"GET /v1/nodes/{stream}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
        return peer


class Audience:
    """Reads all that its subscribers are sent, and keeps what the first is."""

    def __init__(self, peers: list[socket.socket]) -> None:
        self.selector = selectors.DefaultSelector()
        self.sizes = [0] * len(peers)
        self.kept = bytearray()
        for number, peer in enumerate(peers):
            self.selector.register(peer, selectors.EVENT_READ, (number, peer))

    def read(self, seconds: float) -> None:
        room = bytearray(1 << 20)
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            for key, _ in self.selector.select(left):
                number, peer = key.data
                size = peer.recv_into(room)
                if not size:
                    raise BenchmarkError("a subscriber was cut off, or --rows is too few to last")
                self.sizes[number] += size
                if not number:
                    self.kept += room[:size]

    def rows_since(self, start: int) -> int:
        """In the messages that have ended since then."""
        begin = max(self.kept.rfind(b"\n", 0, start), 0)
        lines = self.kept[begin:].split(b"\n")[:-1]
        messages = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
        if self.sizes and min(self.sizes) < max(self.sizes) / 2:
            raise BenchmarkError("some subscribers got under half of what others did")
        return sum(len(message["rows"]) for message in messages if message["type"] == "rows")


@contextmanager
def audience_of(server: Server, stream: str | None) -> Iterator[tuple[Audience, socket.socket]]:
    """Also gives the one that reads nothing."""
    with ExitStack() as stack:
        count = SUBSCRIBERS if stream else 0
        peers = [stack.enter_context(server.subscribe(stream or "")) for _ in range(count)]
        stalled = stack.enter_context(server.subscribe(stream) if stream else socket.socket())
        audience = Audience(peers)
        stack.callback(audience.selector.close)
        audience.read(TURN_S)  # a rate takes a moment to settle
        yield audience, stalled


def take_turn(server: Server, stream: str | None) -> Turn:
    with audience_of(server, stream) as (audience, _):
        size, start = sum(audience.sizes), len(audience.kept)
        records, processor_s, began = server.records(), server.processor_s(), time.monotonic()
        audience.read(TURN_S)
        records, seconds = server.records() - records, time.monotonic() - began
        processor_s = server.processor_s() - processor_s
    rows = audience.rows_since(start)
    if stream and not rows:
        raise BenchmarkError(f"the subscribers of {stream} got no rows")
    mb = (sum(audience.sizes) - size) / 1e6
    return Turn(records / seconds, 1e9 * processor_s / records, rows / seconds, mb / seconds)


def median_of(turns: Sequence[Turn]) -> Turn:
    return Turn(*map(statistics.median, zip(*map(astuple, turns), strict=True)))


def sizes_mb(server: Server, audience: Audience) -> list[float]:
    """Each snapshot is made beside the last, so that one instant says little."""
    sizes = []
    end = time.monotonic() + LONG_S
    while time.monotonic() < end:
        audience.read(GLANCE_S)
        sizes.append(server.memory_mb())
    return sizes


def memory_before_and_after_mb(server: Server) -> tuple[list[float], list[float]]:
    with audience_of(server, "points") as (audience, stalled):
        audience.read(WARM_S)
        before, after = sizes_mb(server, audience), sizes_mb(server, audience)
        resumed = Audience([stalled])
        resumed.read(TURN_S)
    if b'"type":"missed"' not in resumed.kept:
        raise BenchmarkError("the stalled subscriber was not told what it had missed")
    return before, after


def subscribers(setup: Setup) -> list[Target]:
    copies = inputs.linked_copies(setup, inputs.trips(setup, setup.rows), COPIES)
    (port,) = live.free_ports(1)
    names = [None, *STREAMS]
    with live.scratch() as folder:
        (folder / "job.sql").write_text(script(copies))
        command = [str(setup.geosieve), "serve", str(folder / "job.sql"), "--token", TOKEN]
        command += ["--listen", f"{HOST}:{port}", "--threads", str(setup.threads)]
        with live.background([*command, "--limit", "idle_s=600"], port) as child:
            server = Server(port, child.pid)
            live.wait_until(server.records, "the query")
            rounds = [[take_turn(server, name) for name in names] for _ in range(setup.runs)]
            before, after = memory_before_and_after_mb(server)
    before_mb, after_mb = statistics.mean(before), statistics.mean(after)
    alone, *watched = turns = [median_of(each) for each in zip(*rounds, strict=True)]
    report.heading(
        "The server's subscribers",
        "The server reads generated trips as fast as it can, and keeps a count and mean per cell. "
        f"Threads: {setup.threads}. {SUBSCRIBERS} subscribers read server-sent events, and one "
        "more reads nothing. They follow either the records or each second's snapshot of the "
        "cells. Either is thinned to the default limit of about 5,000 rows a second, so they get "
        "only a small share of the records. They run on the same cores, and do not parse what "
        "they get. With all of them on the records, "
        f"and after {WARM_S} s, the server's resident size was {before_mb:.1f} MB on average over "
        f"{LONG_S} s and {after_mb:.1f} MB over the next {LONG_S} s, and always between "
        f"{min(before + after):.1f} and {max(before + after):.1f} MB.",
    )
    report.table(
        [
            "Subscribers",
            "Million records a second",
            "Processor ns a record",
            "Rows a second to each",
            "MB a second to all",
        ],
        (
            [
                name,
                f"{t.records_per_s / 1e6:.2f}",
                f"{t.processor_ns:.1f}",
                f"{t.rows_per_s:,.0f}",
                f"{t.mb_per_s:.1f}",
            ]
            for name, t in zip(
                ["None", *(f"Of {what}" for what in STREAMS.values())], turns, strict=True
            )
        ),
    )
    targets = [
        at_most(
            f"Cost of {SUBSCRIBERS} subscribers of {what} and a stalled one",
            100 * (1 - turn.records_per_s / alone.records_per_s),
            COST_PERCENT,
            "%",
        )
        for what, turn in zip(STREAMS.values(), watched, strict=True)
    ]
    what = "Growth of memory with a stalled subscriber"
    return [*targets, at_most(what, after_mb - before_mb, GROWTH_MB, " MB")]


SECTIONS = {"subscribers": subscribers}
