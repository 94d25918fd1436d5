"""Seeds for the fuzzers, from the tests' literals, the manual, the examples and generated data.

A seed begins with the bytes by which its target chooses what to do with the rest.
"""

import ast
import hashlib
import re
import struct
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import fuzz_listeners
import fuzz_peers
import fuzz_requests
import fuzz_tables
from steps import ROOT

LONGEST = 1500
SHAPE = r"(?i)(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON|GEOMETRYCOLLECTION)[ ZM]*(\(|EMPTY)"
QUOTED_INPUT = re.compile(
    r"(?i)(FROM|JOIN|area =>|\() *'(?!demo://)([^' ]*\.[a-z]+|\w+://[^']*|-)'"
)
CHUNKS = [b"5;x=y\r\nhello\r\nA\r\n0123456789\r\n0\r\nExpires: never\r\n\r\n"]
EVENTS = [b"\xef\xbb\xbf: hi\r\nid: 7\revent: a\nretry: 10\ndata: {}\ndata\n\ndata:2\r\n\r\n"]
# Options that links take apart themselves.
LINKS = [
    b"zmq://a:1?socket=pull&bind=true\n--\nsecret_key=%s\nclient_keys=%s, %s" % (3 * (b"k" * 40,)),
    b"ws://a/b?c\n--\nheaders=A: b\ntoken=c\nstall_timeout=1 second",
    b"kafkas://a/b,c?group=g\n--\nuser=a\npassword=b\nmechanism=plain",
]
# For the files and addresses of fuzz/confined.c.
CONFINED = b"""a d/../in d/up/out/a ../back/d/s/a loop ../root2/a job/. */[a-s] d/*/*/? ../r*/\\a
A.invalid:1883 [::1]:80""".split()

Seeds = dict[str, list[bytes]]


def python_literals(file: Path) -> Iterator[str | bytes]:
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(str(v.value) if isinstance(v, ast.Constant) else "1" for v in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value


@cache
def literals() -> list[bytes]:
    """In the order of their hashes, so that the first few are a fair sample."""
    found = [text for file in ROOT.glob("tests/*.py") for text in python_literals(file)]
    for file in ROOT.glob("tests/unit/*.c"):
        found += re.findall(r'"([^"\\\n]*)"', file.read_text())
    for file in ROOT.glob("docs/**/*.md"):
        page = file.read_text()
        found += re.findall(r"(?s)```sql\n(.*?)```", page) + re.findall(r"`([^`\n]+)`", page)
    found += [file.read_text() for file in ROOT.glob("examples/*.sql")]
    found += (ROOT / "fuzz/jobs.sql").read_text().split("\n\n")
    encoded = {t.encode(errors="replace") if isinstance(t, str) else t for t in found}
    encoded |= {inner for text in encoded for inner in re.findall(rb"'([^']+)'", text)}
    return sorted((text for text in encoded if len(text) <= LONGEST), key=digest)


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def matching(pattern: str) -> list[bytes]:
    return list(filter(re.compile(pattern.encode()).match, literals()))


def after(count: int, texts: Iterable[bytes]) -> list[bytes]:
    """With so many bytes of choices, which differ from text to text."""
    return [digest(text)[:count] + text for text in texts]


def under_each(choices: Iterable[int], texts: Iterable[bytes], queries: int = 8) -> list[bytes]:
    """Of a file's target: with these sources, and each query."""
    heads = [bytes([source, query, query]) for source in choices for query in range(queries)]
    return [head + text for text in texts for head in heads]


def on_generated_data(sql: bytes) -> bytes:
    def replacement(found: re.Match[str]) -> str:
        return f"{found[1]} 'demo://{'zones' if 'geojson' in found[2] else 'sensors'}'"

    text = QUOTED_INPUT.sub(replacement, sql.decode(errors="replace"))
    names = {"kind": "id", "fare": "pm25_ugm3", "seen": "time", "speed": "temperature_c"}
    return re.sub(rf"\b({'|'.join(names)})\b", lambda found: names[found[1]], text).encode()


def statements() -> list[bytes]:
    whole = matching(r"\s*(SELECT|CREATE|WITH|DECLARE|--) ")
    calls = [b"SELECT " + call for call in matching(r"(?s)[\w']+ *(\(|::).*['\d].*\)$")]
    return sorted(map(on_generated_data, whole + calls), key=digest)


def words() -> list[bytes]:
    """For libFuzzer's dictionary: keywords, functions and options."""
    pages = b"".join((ROOT / f"docs/{p}.md").read_bytes() for p in ("functions", "options"))
    keywords = re.findall(rb"\b[A-Z]{2,}\b", b" ".join(statements()))
    return sorted({*re.findall(rb"`(\w{2,40}\(?)", pages), *(b" %s " % k for k in keywords)})


def shapes() -> Seeds:
    texts = [text for text in matching(SHAPE) if b"\n" not in text]
    pairs = [a + b"\n" + b for a, b in pairwise(texts)]
    spellings = [texts, matching("0[01][0-9A-Fa-f]{16}"), matching(r'\{"type.*"(coord|geometries)')]
    tagged = (bytes([i]) + text for i, spelt in enumerate(spellings) for text in spelt)
    return {
        "geometry": sorted(tagged, key=digest),
        "geos": after(1, pairs),
        "proj": after(1, pairs),
    }


def offsets() -> list[bytes]:
    """Marks for the partitions of fuzz/offsets.c, and for one that it does not have."""

    def entry(topic: bytes, *words: int) -> bytes:
        return struct.pack("<Q", len(topic)) + topic + struct.pack("<3q", *words)

    entries = [entry(b"a", 0, 30, -1), entry(b"a", 1, -1, 5), entry(b"boats", 1, 99, 50)]
    marks = [b"", struct.pack("<Q", 1) + b"".join(entries) + entry(b"gone", 0, 0, 0)]
    return [bytes([way, 15]) + mark for way in range(4) for mark in marks]


def values() -> Seeds:
    times = matching(r"[\w +-]{0,12}\d[\d\w:/., +-]{3,40}$")
    patterns = matching(r"%[a-zA-Z].{0,30}$|epoch_[mun]?s$")
    patterned = [p + b"\n" + t for p, t in zip(patterns, times, strict=False)]
    patterned += [b"%d/%m/%Y %I:%M:%S.%f %p %z\n31/01/2016 11:59:58.5 PM +0100", b"epoch_ms\n1.5"]
    return {
        "number": matching(r"[+-]?[\d.]+([eE][+-]?\d+)?$"),
        "time": after(2, patterned + [b"\n" + time for time in times]),
        "json_text": matching(r'(?s)[\[{]\s*["\[\d]'),
        "url": [b"\0" + link for link in LINKS] + after(1, matching(r"\w+://")),
        "confined": CONFINED + matching(r"\+proj=|PROJCS|EPSG:"),
        "listener": fuzz_listeners.seeds(),
        "offsets": offsets(),
        "arrow": under_each([0], fuzz_tables.seeds(), queries=1) + after(3, fuzz_tables.seeds()),
        "peer": fuzz_peers.seeds(),
        "chunks": after(1, CHUNKS),
        "events": after(1, EVENTS + matching(r"(?s).*\bdata:")),
    }


def layers(folder: Path) -> list[bytes]:
    seeds = []
    for source, name in enumerate(("sides.fgb", "sides.gpkg")):
        # Small pages, and a fixed date in place of today's.
        settings = {
            "OGR_SQLITE_PRAGMA": "page_size=512",
            "OGR_CURRENT_DATE": "2016-01-01T00:00:00Z",
        }
        flags = [word for pair in settings.items() for word in ("--config", *pair)]
        command = ["ogr2ogr", *flags, "-lco", "SPATIAL_INDEX=NO", name, "sides.geojson"]
        subprocess.run(command, cwd=folder, check=True)
        seeds += under_each([source], [(folder / name).read_bytes()], queries=3)
    return seeds


def shapefiles(folder: Path) -> list[bytes]:
    """Also writes the sound shapefile, which has a field of each type that dBase has."""
    rings = "((170 0, 179 9, 179 0, 170 0), (177 1, 178 1, 178 2, 177 1)), ((1 1, 2 1, 1 2, 1 1))"
    rows = f'WKT,n,x,day,name\n"MULTIPOLYGON ({rings})",7,2.5,2016-01-31,caf\u00e9\n,,,,\n'
    (folder / "kinds.csv").write_text(rows)
    options = ["-oo", "AUTODETECT_TYPE=YES", "-oo", "KEEP_GEOM_COLUMNS=NO", "-a_srs", "EPSG:4326"]
    options += ["-lco", "DBF_DATE_LAST_UPDATE=2016-01-01", "-lco", "ENCODING=UTF-8"]
    subprocess.run(["ogr2ogr", *options, "shapefile", "kinds.csv"], cwd=folder, check=True)
    return [
        seed
        for part, ending in enumerate(("shp", "shx", "dbf", "dbf", "cpg", "prj"))
        for seed in under_each([part], [(folder / f"shapefile/kinds.{ending}").read_bytes()], 2)
    ]


def changes() -> list[bytes]:
    """For each job of resumed.sql, and each of its first entries."""
    jobs = len((ROOT / "fuzz/resumed.sql").read_text().split("\n\n"))
    heads = [bytes([job, entry]) for entry in range(3) for job in range(jobs)]
    return [head + digest(head)[:4] for head in heads]


def files(folder: Path) -> Seeds:
    def read(*names: str) -> list[bytes]:
        return [(folder / name).read_bytes() for name in names]

    tables = matching(r"(?s)[^\n{(]*[,;\t|][^\n]*[\r\n].*[,;\t|]")
    objects = matching(r'(?s)\[?\{\s*"')
    sentences = [*matching(r"(?s).{0,60}![A-Z]{2}VD"), read("ais.nmea")[0][:LONGEST]]
    packed = read("few.msgpack", "messages.msgpack", "sides.msgpack")
    messages = [(0, "messages.ndjson"), (0, "sides.geojson"), (0, "sides.msgpack"), (1, "few.csv")]
    messages += [(2, "ais.nmea"), (3, "few.msgpack"), (4, "message.pb")]
    return {
        "csv": under_each([0], read("few.csv")) + after(3, tables),
        "json": under_each([0], read("sides.geojson", "messages.ndjson")) + after(3, objects),
        "nmea": under_each([1], sentences[-1:]) + after(3, sentences),
        "msgpack": under_each([0], packed) + after(3, matching(r"(?s)[\x80-\x9f\xdc-\xdf]..")),
        "protobuf": [
            seed
            for source, data in enumerate(read("message.pb", "messages.pb", "messages.ndjson"))
            for seed in under_each([source], [data], queries=4)
        ],
        "compressed": under_each([0, 1, 2], read("few.csv.gz", "few.json.zst"), queries=1),
        "sqlite": under_each([0], read("few.db"), queries=4),
        "layer": layers(folder),
        "shapefile": shapefiles(folder),
        "imports": [(ROOT / "fuzz/report.proto").read_bytes(), *matching(r"(?s).*\bimport ")],
        "resume": changes(),
        "message": [
            bytes([options, is_stream]) + data + b"\n\n" + data
            for options, name in messages
            for data in read(name)
            for is_stream in (0, 1)
        ],
    }


def all_seeds(folder: Path) -> Seeds:
    """`folder` has the files of fuzz_inputs.py. The most useful seeds of a target come first."""
    sql = statements()
    served = fuzz_requests.seeds(folder, sql)
    return {"sql": sql, "query": sql[::-1], **shapes(), **values(), **files(folder), **served}
