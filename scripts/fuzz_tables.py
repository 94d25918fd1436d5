"""Seeds for the fuzzer of Arrow streams, in the form that fuzz/arrays.h describes."""

import csv
import json
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fuzz_inputs import MESSAGE, trips

ROWS = 3
NO_NULLS = bytes(ROWS)
DICTIONARY = 5
NUMBERS = {
    "B": "b",
    "b": "c C",
    "h": "s S e",
    "i": "i I f tdD tts ttm tiM d:9,2,32",
    "q": "l L g tdm tss: tsm:UTC tsu: tsn:+01:00 tDs tDn ttu ttn d:18,0,64",
    "q8x": "d:10,0 d:38,-2",
    "q24x": "d:76,3,256",
}


@dataclass(frozen=True)
class Column:
    """The lines of its fields, and the bytes of its values."""

    fields: bytes
    values: bytes

    def described(self, *pairs: str) -> "Column":
        metadata = "".join(f"\t{text}" for text in pairs).encode()
        return replace(self, fields=self.fields.replace(b"\n", metadata + b"\n", 1))

    def extended(self, name: str, details: object = None) -> "Column":
        more = ("ARROW:extension:metadata", json.dumps(details)) if details else ()
        return self.described("ARROW:extension:name", name, *more)


def column(form: str, name: str, values: bytes, *children: Column) -> Column:
    count = DICTIONARY if children and form[0] != "+" else len(children)
    fields = f"{count}{form}\t{name}\n".encode() + b"".join(child.fields for child in children)
    return Column(fields, values + b"".join(child.values for child in children))


def numbers(form: str, name: str, code: str, values: Iterable[float]) -> Column:
    packed = [struct.pack(f"<{code}", value) for value in values]
    return column(form, name, bytes(len(packed)) + b"".join(packed))


def texts(form: str, name: str, values: Iterable[bytes]) -> Column:
    return column(form, name, NO_NULLS + b"".join(bytes([len(text)]) + text for text in values))


def table(*columns: Column) -> Column:
    return column("+s", "", NO_NULLS, *columns)


def of_trips() -> list[Column]:
    rows = list(csv.DictReader(trips()))[:ROWS]
    points = [(float(row["lon"]), float(row["lat"])) for row in rows]
    lon, lat = (numbers("g", n, "d", (p[i] for p in points)) for i, n in enumerate(("lon", "lat")))
    seen, kind = (texts("u", n, (row[n].encode() for row in rows)) for n in ("seen", "kind"))
    wkb = texts("z", "geom", (struct.pack("<BIdd", 1, 1, *point) for point in points))
    wkt = texts("U", "geom", (b"LINESTRING (%f %f, 0 0)" % point for point in points))
    pairs = numbers("g", "xy", "d", (part for point in points for part in point))
    crs = {"crs": {"id": {"authority": "EPSG", "code": 4326}}}
    geo = {"primary_column": "geom", "columns": {"geom": {"encoding": "WKB", "crs": "OGC:CRS84"}}}
    return [
        table(seen, kind, lon, lat),
        table(numbers("l", "time", "q", (0, 1451606400, -1)), wkb),
        table(seen, wkb).described("geo", json.dumps(geo)),
        table(wkb.extended("geoarrow.wkb", crs), wkt.extended("geoarrow.wkt")),
        table(column("+s", "geom", NO_NULLS, lon, lat).extended("geoarrow.point", crs)),
        table(column("+w:2", "geom", NO_NULLS, pairs).extended("geoarrow.point")),
        table(column("c", "kind", NO_NULLS + b"\2\0\3", kind), lon.extended("pandas.period")),
    ]


def of_each_type() -> list[Column]:
    parts = [json.dumps(MESSAGE[name]).encode() for name in ("id", "kind", "extra")]
    plain = [texts(form, "a", parts) for form in ("u", "vu", "Z", "vz")]
    plain += [texts("u", "a", parts).extended("arrow.json"), column("n", "a", b"")]
    plain += [numbers(f, "a", c, (0, 7, 100)) for c, all_ in NUMBERS.items() for f in all_.split()]
    some, sizes = column("w:2", "a", b"\0\1\0abcdef"), b"\0\0\1\2\0\1"
    nested = [column(form, "a", sizes, some) for form in ("+l", "+L", "+vl", "+vL")]
    nested.append(column("+m", "a", sizes, table(plain[0], nested[0])))
    deep = some
    for _ in range(64):
        deep = table(deep)
    return [table(one) for one in (*plain, *nested, deep, column("+us:0", "a", b"", some))]


def seeds() -> list[bytes]:
    """Without their choices. Each has the same record batch twice."""
    return [t.fields + 2 * (bytes([ROWS]) + t.values) for t in (*of_trips(), *of_each_type())]
