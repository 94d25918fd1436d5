"""Sources of messages and of byte streams, over sockets: formats, start-up, time and bad input."""

import contextlib
import json
import random
import signal
import socket
from datetime import UTC, datetime, timedelta

import msgpack
import pytest

from driving import as_csv, make_trips, read_letters
from servers import HOST, free_port, running


class Source:
    """A query that listens. Each datagram is a message; a TCP connection is a byte stream."""

    def __init__(self, query, port):
        self.query, self.port = query, port

    def send(self, *messages):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for message in messages:
                sender.sendto(as_bytes(message), (HOST, self.port))

    def connect(self):
        peer = socket.create_connection((HOST, self.port))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return peer

    def rows(self, count):
        self.query.wait_until(lambda: len(self.query.lines) >= count, f"{count} rows")
        return [json.loads(line) for line in self.query.lines]

    def hears(self, words):
        self.query.wait_until(lambda: words in self.query.stderr, words)


def as_bytes(message):
    message = json.dumps(message) if isinstance(message, dict | list) else message
    return message.encode() if isinstance(message, str) else message


def address(port, scheme="udp", options=""):
    return f"'{scheme}://{HOST}:{port}' WITH (listen = true{', ' if options else ''}{options})"


@contextlib.contextmanager
def listening(folder, sql, *flags, scheme="udp", options="", port=None):
    port = port or free_port()
    with running(folder, sql.replace("SOURCE", address(port, scheme, options)), *flags) as query:
        source = Source(query, port)
        source.hears("waiting for")
        yield source


def ids(rows):
    return [row["id"] for row in rows]


def feature(number):
    point = {"type": "Point", "coordinates": [number, 2]}
    return {"type": "Feature", "geometry": point, "properties": {"id": number}}


def collection(*numbers):
    return {"type": "FeatureCollection", "features": [feature(n) for n in numbers]}


def at(seconds):
    return (datetime(2024, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat()


def test_a_message_holds_records_in_any_arrangement(tmp_path):
    messages = [
        {"id": 1},
        json.dumps({"id": 2, "deep": {"a": [{"b": 1}]}}, indent=2),
        [{"id": 3}, {"id": 4}],
        json.dumps([{"id": 5}, {"id": 6}], indent=0),
        '{"id": 7}\r\n\n{"id": 8}\n',
        '{"id": 9}{"id": 10}',
        '{"id": 11}\n' + json.dumps({"id": 12}, indent=1),
        b'\xef\xbb\xbf{"id": 13}',
        " \n",
        "[]",
        msgpack.packb({"id": 14}),
        json.dumps({"id": 15}, indent=1),
        msgpack.packb([{"id": 16}, {"id": 17}]),
        msgpack.packb({"id": 18}) + msgpack.packb({"id": 19}),
    ]
    with listening(tmp_path, "SELECT id FROM SOURCE") as source:
        source.send(*messages)
        assert ids(source.rows(19)) == list(range(1, 20))
        assert "rejected" not in source.query.stop(0).stderr


@pytest.mark.parametrize("encode", [json.dumps, msgpack.packb])
def test_features_come_alone_or_in_collections(tmp_path, encode):
    with listening(tmp_path, "SELECT id, ST_X(geom) AS x FROM SOURCE") as source:
        source.send(encode(collection(1, 2)), encode(feature(3)), encode(collection(4)))
        assert source.rows(4) == [{"id": n, "x": n} for n in range(1, 5)]


def test_a_collection_s_crs_is_heeded(tmp_path):
    message = collection(111319.49079327357)
    message["crs"] = {"type": "name", "properties": {"name": "EPSG:3857"}}
    with listening(tmp_path, "SELECT ST_X(geom) AS x FROM SOURCE") as source:
        source.send(message)
        assert source.rows(1) == [{"x": pytest.approx(1)}]


BROKEN = [
    b'{"id": 0',
    b'{"id": "open',
    b'[{"id": 0}, {"id"',
    b'{\n "list": [\n{"id": 0}\n',
    b"plain words\nover lines",
    b"[1, 2, 3]",
    b"17",
    b"\xff\xfe\x00",
    msgpack.packb({"id": 0, "inner": {"id": 0}})[:-1],
    b"\xdf\xff\xff\xff\xff\xa1a",
]


@pytest.mark.parametrize("threads", [1, 4])
def test_a_broken_message_is_rejected_alone_even_the_first(geosieve, threads):
    options = "dead_letter = 'letters.ndjson'"
    sql = "SELECT id, ST_X(geom) AS x FROM SOURCE"
    with listening(geosieve.folder, sql, "--threads", threads, options=options) as source:
        for number, broken in enumerate(BROKEN):
            source.send(broken, {"id": number, "lon": number, "lat": 1})
        assert source.rows(len(BROKEN)) == [{"id": n, "x": n} for n in range(len(BROKEN))]
        assert "message 3: the record is not JSON" in source.query.stop(0).stderr
    letters = read_letters(geosieve)
    assert [letter["message"] for letter in letters] == list(range(1, 2 * len(BROKEN), 2))
    for letter, broken in zip(letters, BROKEN, strict=True):
        hexed = letter["record_hex"]
        assert (
            bytes.fromhex(hexed) if hexed else letter["record"].encode()
        ) == broken.removesuffix(b"\n")


def test_a_broken_line_spoils_no_other_of_its_message(tmp_path):
    with listening(tmp_path, "SELECT id FROM SOURCE") as source:
        source.send('{"id": 0,\n{"id": 1}\nnonsense\n{"id": 2}', [{"id": 3}, 7, {"id": 4}])
        assert ids(source.rows(4)) == [1, 2, 3, 4]
        assert source.query.stop(0).stderr.count("; rejected") == 3


@pytest.mark.parametrize("seed", range(3))
def test_damaged_messages_never_take_good_ones_along(tmp_path, seed):
    rng = random.Random(seed)
    with listening(tmp_path, "SELECT id FROM SOURCE WHERE good = 'yes'") as source:
        source.send({"id": 0, "good": "yes"})
        for number in range(1, 120):
            other = [{"id": 5, "a": {"b": [1, "x\ny"]}}] * rng.randint(1, 2)
            other = rng.choice([other, other[0]])
            damaged = bytearray(
                rng.choice([msgpack.packb(other), json.dumps(other, indent=seed or None).encode()])
            )
            place = rng.randrange(len(damaged))
            damaged[place : place + rng.randrange(30)] = rng.randbytes(rng.randrange(3))
            source.send(bytes(damaged), {"id": number, "good": "yes"})
            if number % 30 == 0:
                source.rows(number)
        assert ids(source.rows(120)) == list(range(120))


def test_csv_takes_its_header_from_the_first_messages(tmp_path):
    sql = "SELECT id, name, ST_X(geom) AS x FROM SOURCE"
    with listening(tmp_path, sql, options="format = 'csv'") as source:
        source.send(
            "nonsense", "id,name,lon,lat", "1,a,1,2", '2,"open,1,2', '3,"b\nc",3,2\n4,d,4,2\n'
        )
        source.send("id,name,lon,lat\r\n5,e,5,2\r\n")
        names = {1: "a", 3: "b\nc", 4: "d", 5: "e"}
        assert source.rows(4) == [{"id": n, "name": name, "x": n} for n, name in names.items()]
        stderr = source.query.stop(0).stderr
    assert "message 4: a quoted field is not closed" in stderr
    assert stderr.count("; rejected") == 2


def test_csv_takes_its_header_from_an_example(tmp_path):
    options = "format = 'csv', example = 'id;lon;lat'"
    with listening(tmp_path, "SELECT id, ST_Y(geom) AS y FROM SOURCE", options=options) as source:
        source.send("1;2;3")
        assert source.rows(1) == [{"id": 1, "y": 3}]


PROTO = 'syntax = "proto3"; message Ping { int32 id = 1; string name = 2; }'


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_protobuf_is_one_message_each_or_delimited_in_a_stream(geosieve, scheme):
    geosieve.write("ping.proto", PROTO)
    sql, options = "SELECT * FROM SOURCE", "proto = 'ping.proto'"
    messages = [b"\x08\x01", b"\x12\x09a", b"\x08\x02\x12\x02hi"]
    with listening(geosieve.folder, sql, scheme=scheme, options=options) as source:
        if scheme == "udp":
            source.send(*messages)
        else:
            with source.connect() as peer:
                for byte in b"".join(bytes([len(m)]) + m for m in messages):
                    peer.sendall(bytes([byte]))
        assert source.rows(2) == [{"id": 1, "name": ""}, {"id": 2, "name": "hi"}]
        source.hears("message 2: ")


STREAMS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\r\n" for row in rows),
    "indented": lambda rows: "".join(json.dumps(row, indent=2) + "\n" for row in rows),
    "together": lambda rows: "".join(map(json.dumps, rows)),
    "array": lambda rows: json.dumps(rows, indent=0),
    "arrays": lambda rows: "".join(json.dumps([row]) + "\n" for row in rows),
    "msgpack": lambda rows: b"".join(map(msgpack.packb, rows)),
    "csv": as_csv,
}


@pytest.mark.threads
@pytest.mark.parametrize("kinds", [[k for k in STREAMS if k != "csv"], ["csv"] * 3])
def test_peers_are_framed_apart_however_their_bytes_interleave(tmp_path, kinds):
    rng, trips = random.Random(1), make_trips(60 * len(kinds))
    for trip in trips:
        trip["note"] += rng.choice(["", "\\", '{"', "}]"])
    left = [as_bytes(STREAMS[kind](trips[i :: len(kinds)])) for i, kind in enumerate(kinds)]
    options = "format = 'csv'" if "csv" in kinds else ""
    sql = "SELECT id, note FROM SOURCE"
    with (
        listening(tmp_path, sql, "--threads", 3, scheme="tcp", options=options) as source,
        contextlib.ExitStack() as stack,
    ):
        peers = [stack.enter_context(source.connect()) for _ in kinds]
        while any(left):
            i, size = rng.randrange(len(kinds)), rng.choice([1, 1, 2, 7, 90])
            peers[i].sendall(left[i][:size])
            left[i] = left[i][size:]
        rows = sorted(source.rows(len(trips)), key=lambda row: row["id"])
        assert rows == [{"id": trip["id"], "note": trip["note"]} for trip in trips]
        assert "rejected" not in source.query.stop(0).stderr


def test_a_peer_that_leaves_in_mid_record_has_it_rejected(tmp_path):
    with listening(tmp_path, "SELECT id FROM SOURCE", scheme="tcp") as source:
        with source.connect() as peer:
            peer.sendall(b'{"id": "cut\n{"id": 1}\n{"id": 2}\n{"id":')
        source.hears("line 4: the record is not JSON")
        with source.connect() as peer:
            peer.sendall(b'{"id": 3}\n{"id": 4}')
        assert ids(source.rows(4)) == [1, 2, 3, 4]


@pytest.mark.slow
def test_a_line_without_end_takes_bounded_memory(tmp_path):
    with listening(tmp_path, "SELECT id FROM SOURCE", scheme="tcp") as source:
        with source.connect() as peer:
            peer.sendall(b'{"id": 1}\n{"id": "')
            for _ in range(400):
                peer.sendall(b"x" * (1 << 20))
            assert source.query.memory_kb < 200_000
            peer.sendall(b'"}\n{"id": 2}\n')
        assert ids(source.rows(2)) == [1, 2]
        assert source.query.stop(0).stderr.count("line 2: the record is longer than the limit") == 1


def test_metadata_is_left_out_of_star_and_yields_to_a_field(tmp_path):
    with listening(tmp_path, "SELECT *, _partition AS p FROM SOURCE") as source:
        source.send({"id": 1, "_topic": "own"})
        assert source.rows(1) == [{"id": 1, "_topic": "own", "p": None}]


def test_file_names_each_record_s_file(geosieve):
    geosieve.write("a.csv", "id,x\n1,2\n")
    geosieve.write("b.csv", "id,x\n3,4\n5,6\n")
    sql = "SELECT _file, count(*) AS n FROM '*.csv' GROUP BY _file ORDER BY n"
    assert geosieve.rows(sql) == [{"_file": "a.csv", "n": 1}, {"_file": "b.csv", "n": 2}]
    assert geosieve.rows("SELECT * FROM 'a.csv'") == [{"id": 1, "x": 2}]


def test_ctrl_c_ends_the_wait_for_a_first_message(tmp_path):
    with listening(tmp_path, "SELECT id, geom FROM SOURCE WHERE speed > 3") as source:
        source.query.signal(signal.SIGINT)
        assert source.query.wait(None).child.returncode == 0
        assert source.query.stdout == ""


def test_explain_does_not_connect(geosieve):
    sql = f"SELECT count(*) FROM 'tcp://{HOST}:{free_port()}' WINDOW TUMBLING (SIZE 1 HOUR)"
    assert "time as the first record will show" in geosieve.run("explain", sql).stdout


@pytest.mark.parametrize(
    ("sql", "options", "complaint"),
    [
        ("SELECT nonesuch(id) FROM SOURCE", "", "nonesuch"),
        ("SELECT id FROM SOURCE JOIN nowhere ON true", "", "nowhere"),
        ("SELECT id FROM SOURCE JOIN 'none.csv' ON true", "", "none.csv"),
        ("CREATE TABLE t FROM SOURCE", "", "a table must come to an end"),
        ("SELECT id FROM SOURCE", "lateness = 'soon'", "lateness takes a duration"),
        ("SELECT id FROM SOURCE", "delimiter = ';'", "needs format = 'csv'"),
        ("SELECT id FROM SOURCE", "example = '{'", "the example must be a record"),
        ("SELECT id FROM SOURCE", "format = 'csv', example = ' '", "is blank"),
        ("SELECT nme FROM SOURCE", "format = 'csv', example = 'id,name'", "name"),
        ("SELECT * FROM SOURCE WHERE count(*) > 1", "", "WHERE"),
        ("SELECT * FROM SOURCE TABLESAMPLE GEOHASH (200 PERCENT)", "", "at most 100"),
        ("SELECT id, count(*) FROM SOURCE GROUP BY kind", "", "id must be in GROUP BY"),
        ("SELECT id, count(*) FROM SOURCE GROUP BY kind", "format = 'csv'", "id must be in GROUP"),
        ("SELECT ST_Buffer(geom) FROM SOURCE", "", "ST_Buffer"),
        ("SELECT id FROM SOURCE; SELECT 1 UNION ALL SELECT 1, 2", "", "2 columns"),
    ],
)
def test_wrong_sql_is_reported_without_a_message(geosieve, sql, options, complaint):
    sql = sql.replace("SOURCE", address(free_port(), options=options))
    assert complaint in geosieve.query(sql, status=1 if "none." in sql else 2, timeout=60).stderr


@pytest.mark.parametrize("form", ["json", "csv"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM SOURCE UNION ALL SELECT 1, 2",
        "SELECT sum(fare) AS fare FROM SOURCE WINDOW TUMBLING (SIZE 1 ROWS) WHERE fare > 0",
        "SELECT * FROM SOURCE WINDOW TUMBLING (SIZE 1 ROWS) GROUP BY 1, 2",
        "SELECT id FROM SOURCE JOIN 'names.csv' USING (id)",
        "CREATE SINK s FROM SOURCE TO 'sqlite:///out.db?table=t' WITH (key = id); SELECT 1",
    ],
)
def test_sql_that_the_first_message_makes_right_is_not_refused(geosieve, sql, form):
    geosieve.write("names.csv", "id,name\n1,a\n")
    with listening(geosieve.folder, sql, options=f"format = '{form}'") as source:
        source.send({"id": 1, "fare": 2} if form == "json" else "id,fare\n1,2")
        source.rows(1)
        source.query.stop(0)


def test_a_source_that_nothing_reads_is_not_waited_for(geosieve):
    sql = f"CREATE SOURCE s FROM {address(free_port())}; CREATE STREAM t AS SELECT id FROM s"
    assert geosieve.rows(f"{sql}; SELECT 1 AS one", timeout=60) == [{"one": 1}]


@pytest.mark.parametrize(
    "options",
    [
        """example = '{"id": 0, "a": 1, "b": 1}', lon = 'a', lat = 'b', types = 't timestamp'""",
        "types = 'id int', lon = 'a', lat = 'b', time = 't'",
    ],
)
def test_saying_what_messages_look_like_skips_the_wait(tmp_path, options):
    sql = "SELECT id, ST_X(geom) AS x, event_time FROM SOURCE"
    with listening(tmp_path, sql, "--format", "csv", options=options) as source:
        source.query.wait_until(lambda: source.query.lines == ["id,x,event_time"], "the header")
        source.send({"id": 1, "a": 3, "b": 4, "t": at(0)})
        source.query.wait_until(lambda: "1,3,2024-03-01T00:00:00Z" in source.query.lines, "a row")


def test_a_silent_source_holds_up_no_other_and_is_understood_later(tmp_path):
    port = free_port()
    quiet = address(port, options="idle_timeout = '200 ms'")
    sql = f"""SELECT id, ST_X(geom) AS x, event_time FROM {quiet}
              UNION ALL SELECT id, ST_X(geom), event_time FROM SOURCE"""
    with listening(tmp_path, sql) as source:
        source.hears(f"{source.port}: listening")
        source.send({"id": 1, "lon": 1, "lat": 2, "at": at(0)})
        assert ids(source.rows(1)) == [1]
        late = {"id": 2, "place": {"lng": 5, "lat": 2}, "ts": 1709251200000}
        Source(source.query, port).send(b"broken", msgpack.packb(late))
        assert source.rows(2)[1] == {"id": 2, "x": 5, "event_time": "2024-03-01T00:00:00Z"}


COUNTS = "SELECT window_start, count(*) AS n FROM SOURCE WINDOW TUMBLING (SIZE 1 MINUTE)"


def test_a_record_from_the_future_is_rejected_and_closes_no_window(tmp_path):
    with listening(tmp_path, COUNTS, "--stats", "stats.json") as source:
        source.send(*({"t": t} for t in (at(0), "2999-01-01T00:00:00Z", at(1), at(70), at(2))))
        assert [row["n"] for row in source.rows(1)] == [2]
        source.hears("message 5: ")
        assert "message 2: the time 2999-01-01T00:00:00Z is ahead of" in source.query.stop(0).stderr
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert (stats["read"], stats["rejected"], stats["late"]) == (5, 1, 1)


def test_max_skew_can_be_widened(tmp_path):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    with listening(tmp_path, "SELECT id FROM SOURCE", options="max_skew = '2 days'") as source:
        source.send({"id": 1, "t": "2999-01-01T00:00:00Z"}, {"id": 2, "t": tomorrow})
        assert ids(source.rows(1)) == [2]


def test_windows_of_arrival_time_close_by_the_clock(tmp_path):
    with listening(tmp_path, COUNTS.replace("1 MINUTE", "1 SECOND")) as source:
        source.send({"id": 1})
        assert source.rows(1)[0]["n"] == 1


def test_a_restart_keeps_the_columns_without_waiting(tmp_path):
    port, flags = free_port(), ("--state", "state", "-o", "out.csv")
    out = tmp_path / "out.csv"
    sql = "SELECT *, ST_X(geom) AS x FROM SOURCE"
    runs = [{"id": 1, "lon": 3, "lat": 4}, {"lat": 6, "start_lon": 9, "start_lat": 9, "lon": 5}]
    for number, message in enumerate(runs, 1):
        with listening(tmp_path, sql, *flags, port=port) as source:
            assert ("the first message" in source.query.stderr) == (number == 1)
            source.send(message)
            source.query.wait_until(
                lambda n=number: out.exists() and out.read_text().count("\n") > n
            )
            source.query.stop(0)
    assert out.read_text() == "id,lon,lat,x\n1,3,4,3\n,5,6,5\n"


@pytest.mark.parametrize("text", ["id,lon,lat\n1,3,4", '{"id": 1, "lon": 3, "lat": 4}'])
def test_a_stop_during_the_wait_settles_nothing_for_the_next_run(tmp_path, text):
    port, flags = free_port(), ("--state", "state", "-o", "out.csv")
    sql = "SELECT *, sum(lon) OVER (PARTITION BY id) AS total FROM SOURCE"
    options = "lateness = '0'" if "{" in text else "format = 'csv', lateness = '0'"
    with listening(tmp_path, sql, *flags, port=port, options=options) as source:
        source.query.stop(0)
    with listening(tmp_path, sql, *flags, port=port, options=options) as source:
        source.send(text)
        out = tmp_path / "out.csv"
        source.query.wait_until(lambda: out.exists() and "1,3,4,3" in out.read_text(), "a row")
        source.query.stop(0)
    assert out.read_text() == "id,lon,lat,total\n1,3,4,3\n"


def test_each_partition_holds_windows_open_until_it_is_silent(geosieve):
    def line(seconds):
        return json.dumps({"t": at(seconds)}) + "\n"

    geosieve.write("a.ndjson", line(0) + line(200))
    slow = geosieve.write("b.ndjson", line(1))
    sql = COUNTS.replace("SOURCE", "'*.ndjson' WITH (follow = true{})")
    with running(geosieve.folder, sql.format("")) as query:
        query.wait_until(lambda: "the time is" in query.stderr, "its start")
        with slow.open("a") as file:
            file.write(line(2) + line(100))
        assert Source(query, None).rows(1)[0]["n"] == 3
        assert "late" not in query.stop(0).stderr
    with running(geosieve.folder, sql.format(", idle_timeout = '300 ms'")) as query:
        assert Source(query, None).rows(2)[1] == {"window_start": "2024-03-01T00:01:00Z", "n": 1}
