"""tracks() and stops(), against brute force with PROJ's geodesics."""

import csv
import gzip
import random
from collections import Counter, defaultdict, namedtuple
from datetime import UTC, datetime
from itertools import pairwise
from math import inf

import pytest
import shapely
from pyproj import Geod

from driving import drive
from moving_support import check_resumes, fixes_of
from streams import EPOCH, WAYS, as_lines, on_time, source, stamp

GEOD = Geod(ellps="WGS84")
Fix = namedtuple("Fix", "s lon lat")


def metres(a, b):
    return GEOD.inv(a.lon, a.lat, b.lon, b.lat)[2]


def wrap(degrees):
    return degrees - 360 if degrees > 180 else degrees + 360 if degrees < -180 else degrees


def trails_of(rows, gap, max_speed=inf):
    """Each key's cleaned fixes between gaps, and the counts of what was removed."""
    objects, trails, counts = defaultdict(dict), [], Counter(duplicates=0, jumps=0)
    for row in rows:
        counts["duplicates"] += row["s"] in objects[row["k"]]
        objects[row["k"]].setdefault(row["s"], Fix(row["s"], row["lon"], row["lat"]))

    def is_possible(a, b):
        return max_speed == inf or metres(a, b) <= max_speed * (b.s - a.s)

    for key, by_time in objects.items():
        fixes, own = sorted(by_time.values()), []
        for i, fix in enumerate(fixes):
            three = fixes[max(i - 2, 0) : i + 1]
            if not own or fix.s - own[-1][-1].s > gap:
                own.append([fix])
            elif is_possible(own[-1][-1], fix):
                own[-1].append(fix)
            elif three[0].s > own[-1][-1].s and all(is_possible(*two) for two in pairwise(three)):
                own[-1:] = [three] if len(own[-1]) == 1 else [own[-1], three]
        counts["jumps"] += len(fixes) - sum(map(len, own))
        trails += [(key, trail) for trail in own]
    return trails, counts


def pieces_of(trail, longest):
    while trail:
        count = max(2, sum(fix.s - trail[0].s <= longest for fix in trail))
        yield trail[:count]
        trail = trail[count - 1 :] if count < len(trail) else []


def line_of(trail, interval, distance):
    """Its vertices, but for those at 180 degrees."""
    kept = trail[:1]
    for fix in trail[1:]:
        if fix.s - kept[-1].s >= interval and (not distance or metres(kept[-1], fix) >= distance):
            kept.append(fix)
    places = [[fix.lon, fix.lat] for fix in [*kept, trail[-1]]]
    return [place for i, place in enumerate(places) if not i or place != places[i - 1]]


def expected_tracks(trails, longest=inf, interval=0, distance=0):
    for key, whole in trails:
        for trail in pieces_of(whole, longest):
            first, last = trail[0], trail[-1]
            length = GEOD.line_length([f.lon for f in trail], [f.lat for f in trail])
            azimuth, _, apart = GEOD.inv(first.lon, first.lat, last.lon, last.lat)
            yield {
                "k": key,
                "start_time": stamp(first.s),
                "end_time": stamp(last.s),
                "geom": line_of(trail, interval, distance),
                "points": len(trail),
                "length_m": pytest.approx(length, rel=1e-9, abs=1e-5),
                "speed_mps": pytest.approx(length / (last.s - first.s)) if trail[1:] else None,
                "heading_deg": pytest.approx(azimuth % 360, abs=1e-4) if apart else None,
            }


def expected_stops(trails, radius, duration):
    for key, trail in trails:
        start = 0
        while start < len(trail):
            first, end = trail[start], start + 1
            while end < len(trail) and metres(first, trail[end]) <= radius:
                end += 1
            run = trail[start:end]
            if run[-1].s - first.s < duration:
                start += 1
                continue
            start = end
            lon = wrap(first.lon + sum(wrap(fix.lon - first.lon) for fix in run) / len(run))
            yield {
                "k": key,
                "start_time": stamp(first.s),
                "end_time": stamp(run[-1].s),
                "geom": [pytest.approx([lon, sum(f.lat for f in run) / len(run)], abs=1e-9)],
                "duration_s": run[-1].s - first.s,
            }


def vertices_of(geometry):
    parts = geometry["coordinates"]
    parts = {"Point": [[parts]], "LineString": [parts], "MultiLineString": parts}[geometry["type"]]
    assert all(abs(a[0] - b[0]) <= 180 for part in parts for a, b in pairwise(part))
    return [place for part in parts for place in part if abs(place[0]) != 180]


def check_rows(rows, expected):
    def in_order(some):
        return sorted(some, key=lambda row: (row["k"], row["start_time"]))

    assert len(rows) > 10
    found = [{**row, "geom": vertices_of(row["geom"])} for row in rows]
    assert in_order(found) == in_order(expected)


def check_every_way(geosieve, call, expected, counts):
    first, *others = (drive(geosieve, f"SELECT * FROM {call}", way=way) for way in WAYS)
    check_rows(first.rows, expected)
    for outcome in (first, *others):
        assert outcome.rows == first.rows
        assert {name: outcome.stats[name] for name in counts} == counts


def make_voyages(seed, centre=(5, 5), count=1200):
    """Objects that move or idle, with silences, repeats, wild positions and sudden removals."""
    rng = random.Random(seed)
    places, speeds, rows = dict.fromkeys(range(9), centre), defaultdict(int), []
    for i in range(count):
        key = min(rng.randrange(9), rng.randrange(9))
        if rng.random() < 0.1:
            speeds[key] = rng.choice([0, 8, 25, 60])
        step = 3000 if rng.random() < 0.02 else speeds[key] * rng.random()
        home = GEOD.inv(*places[key], *centre)[0]
        if step:
            places[key] = GEOD.fwd(*places[key], home + rng.uniform(-130, 130), step)[:2]
        lon, lat = places[key]
        if rng.random() < 0.05:
            lon, lat = GEOD.fwd(lon, lat, rng.uniform(0, 360), rng.choice([2e3, 3e6]))[:2]
        lon = None if i > 9 and rng.random() < 0.02 else lon
        second = 20 + i - rng.choice([0, 0, 0, 1, 4, 9])
        rows.append({"s": second, "k": f"object number {key}", "lon": lon, "lat": lat})
    return rows


PLACES = [(5, 5), (179.99999, -40), (30, 89.9999)]


@pytest.mark.parametrize(
    ("centre", "lateness", "more", "thinning"),
    [
        (PLACES[0], None, "", {}),
        (PLACES[1], 4, ", max_duration => '40 s'", {"longest": 40}),
        (PLACES[1], 0, ", min_interval => '9 s'", {"interval": 9}),
        (
            PLACES[2],
            4,
            ", min_interval => '5 s', min_distance => 30",
            {"interval": 5, "distance": 30},
        ),
    ],
)
def test_tracks_equal_brute_force(geosieve, centre, lateness, more, thinning):
    rows = make_voyages(1, centre)
    geosieve.write("in.ndjson", as_lines(rows))
    trails, counts = trails_of(fixes_of(on_time(rows, lateness)), 30, 50)
    assert min(counts.values()) > 10
    call = f"tracks({source('in.ndjson', lateness)}, k, '30 s', max_speed_mps => 50{more})"
    check_every_way(geosieve, call, expected_tracks(trails, **thinning), counts)


@pytest.mark.parametrize(
    ("centre", "lateness", "more", "cleaning"),
    [
        (PLACES[0], None, "", (inf,)),
        (PLACES[1], 4, ", gap => '30 s', max_speed_mps => 50", (30, 50)),
        (PLACES[2], 0, ", gap => '30 s'", (30,)),
    ],
)
def test_stops_equal_brute_force(geosieve, centre, lateness, more, cleaning):
    rows = make_voyages(2, centre)
    geosieve.write("in.ndjson", as_lines(rows))
    trails, counts = trails_of(fixes_of(on_time(rows, lateness)), *cleaning)
    call = f"stops({source('in.ndjson', lateness)}, k, radius => 40, min_duration => '25 s'{more})"
    check_every_way(geosieve, call, expected_stops(trails, 40, 25), counts)


def drifting(centre):
    """Each second, too fast for a stop of 100 s in 40 m or just not, with noise and strays."""
    rng = random.Random(3)
    for key in range(6):
        lon, lat, heading = *centre, 0
        for second in range(700):
            if second % 140 == 0:
                heading, speed = rng.uniform(0, 360), rng.choice([0.3, 0.45, 0.6])
            lon, lat, _ = GEOD.fwd(lon, lat, heading, speed)
            off = 30 if rng.random() < 0.004 else rng.uniform(0, key / 2)
            x, y, _ = GEOD.fwd(lon, lat, rng.uniform(0, 360), off)
            yield {"k": key, "s": second, "lon": x, "lat": y}


def circling(centre):
    """Round circles about 40 m wide, where a rare stray of some millimetres decides on a stop."""
    rng = random.Random(4)
    for key, (width, lap) in enumerate(
        [(39.999, 120), (39.99, 150), (40.001, 170), (40.4, 220)] * 2
    ):
        for second in range(500):
            off = 0.03 if rng.random() < 0.02 else 0
            x, y, _ = GEOD.fwd(*centre, 360 * second / lap, width / 2 + off)
            yield {"k": key, "s": second, "lon": x, "lat": y}


def creeping(centre):
    """A late stray ahead drops the first fixes. One behind is too far from the next."""
    for key in range(24):
        strays = {20 + key: -39.5, 70: 40.62}
        for second in range(220):
            x, y, _ = GEOD.fwd(*centre, 15 * key + 7, strays.get(second, second / 20))
            yield {"k": key, "s": second, "lon": x, "lat": y}


@pytest.mark.slow
@pytest.mark.parametrize("motion", [drifting, circling, creeping])
@pytest.mark.parametrize("centre", [(10, 50), (180, -20), (30, 89.999)])
def test_stops_of_objects_that_drift_or_circle_equal_brute_force(geosieve, centre, motion):
    rows = sorted(motion(centre), key=lambda row: row["s"])
    geosieve.write("in.ndjson", as_lines(rows))
    call = f"stops({source('in.ndjson', 1)}, k, radius => 40, min_duration => '100 s')"
    trails, _ = trails_of(rows, inf)
    check_rows(geosieve.rows(f"SELECT * FROM {call}"), expected_stops(trails, 40, 100))
    check_resumes(geosieve, f"SELECT * FROM {call}", chunk_bytes=30_000)


@pytest.mark.slow
def test_the_us_coastal_tracks_and_stops_equal_brute_force(geosieve, data):
    (path,) = data.glob("ais/csv/US_coastal_*.csv.gz")
    with gzip.open(path, "rt") as text:
        rows = [
            {"k": int(row["MMSI"]), "lon": float(row["LON"]), "lat": float(row["LAT"]), "s": second}
            for row in csv.DictReader(text)
            for time in [datetime.fromisoformat(row["BaseDateTime"]).replace(tzinfo=UTC)]
            for second in [(time - EPOCH).total_seconds()]
        ]
    trails, counts = trails_of(rows, 600, 15)
    stream = f"(SELECT mmsi AS k FROM '{path}'), k, gap => '10 minutes', max_speed_mps => 15"
    tracks = geosieve.query(f"SELECT * FROM tracks({stream})")
    check_rows(tracks.rows, expected_tracks(trails))
    assert {name: tracks.stats[name] for name in counts} == counts
    stops = f"SELECT * FROM stops({stream}, radius => 100, min_duration => '10 minutes')"
    check_rows(geosieve.rows(stops), expected_stops(trails, 100, 600))


def write_fixes(geosieve, *fixes):
    lines = (f"7,{stamp(second)},{lon},{lat}\n" for second, lon, lat in fixes)
    geosieve.write("in.csv", "Ship,t,lon,lat\n" + "".join(lines))


def test_stops_may_be_back_to_back(geosieve):
    write_fixes(geosieve, *((60 * i, 0.01 * (i // 3), 0) for i in range(6)))
    rows = geosieve.rows("SELECT * FROM stops('in.csv', ship, 50, '120 seconds')")
    assert list(rows[0]) == ["Ship", "start_time", "end_time", "geom", "duration_s"]
    assert [tuple(row.values()) for row in rows] == [
        (7, stamp(0), stamp(120), {"type": "Point", "coordinates": [0, 0]}, 120),
        (7, stamp(180), stamp(300), {"type": "Point", "coordinates": [0.01, 0]}, 120),
    ]


@pytest.mark.parametrize(
    ("places", "wkt"),
    [
        ([(179, 0), (-177, 4)], "MULTILINESTRING ((179 0, 180 1), (-180 1, -177 4))"),
        ([(-179, 0), (180, 1), (179, 2)], "MULTILINESTRING ((-179 0, -180 1), (180 1, 179 2))"),
        ([(180, 0), (-179, 0)], "LINESTRING (-180 0, -179 0)"),
        ([(180, 0), (-180, 1)], "LINESTRING (180 0, 180 1)"),
        ([(180, 3), (-180, 3)], "POINT (180 3)"),
        ([(1, 1), (1, 1)], "POINT (1 1)"),
    ],
)
def test_a_line_is_cut_at_180_degrees_and_never_degenerate(geosieve, places, wkt):
    write_fixes(geosieve, *((i, *place) for i, place in enumerate(places)))
    (row,) = geosieve.rows("SELECT geom, length_m FROM tracks('in.csv', ship, '1 s')")
    assert shapely.geometry.shape(row["geom"]).wkt == wkt
    assert row["length_m"] == pytest.approx(GEOD.line_length(*zip(*places, strict=True)))


def test_a_wrong_first_position_is_the_one_that_is_removed(geosieve):
    write_fixes(geosieve, (0, 50, 50), *((s, 1, s / 1e4) for s in (10, 10, 20, 30)), (40, 2, 0))
    outcome = geosieve.query("SELECT start_time, points FROM tracks('in.csv', ship, '1 hour', 20)")
    assert outcome.rows == [{"start_time": stamp(10), "points": 3}]
    assert "tracks removed 1 duplicate and 2 impossible jumps" in outcome.stderr
    assert (outcome.stats["duplicates"], outcome.stats["jumps"]) == (1, 2)


@pytest.mark.parametrize(
    ("tolerance", "wkt"),
    [
        (5, "LINESTRING (0 0, 0.001 0.0001, 0.002 0, 0 0)"),
        (20, "LINESTRING (0 0, 0.002 0, 0 0)"),
        (300, "POINT (0 0)"),
    ],
)
def test_simplify_changes_only_the_line(geosieve, tolerance, wkt):
    places = [(0, 0), (0.001, 0.0001), (0.002, 0), (0, 0)]
    write_fixes(geosieve, *((i, *place) for i, place in enumerate(places)))
    (row,) = geosieve.rows(f"SELECT * FROM tracks('in.csv', ship, '1 s', simplify => {tolerance})")
    assert (shapely.geometry.shape(row["geom"]).wkt, row["points"]) == (wkt, 4)
    assert row["length_m"] == pytest.approx(GEOD.line_length(*zip(*places, strict=True)))


@pytest.mark.parametrize("time", ["end_time", "start_time"])
def test_no_track_is_late_for_a_window_after_it(geosieve, time):
    rows = make_voyages(3)
    geosieve.write("in.ndjson", as_lines(rows))
    trails, _ = trails_of(fixes_of(rows), 30)
    counts = Counter(trail[-1 if time == "end_time" else 0].s // 10 for _, trail in trails)
    tracks = f"tracks({source('in.ndjson', 9)}, k, '30 s')"
    if time == "start_time":
        tracks = f"(SELECT start_time AS event_time FROM {tracks})"
    sql = f"SELECT window_start, count(*) AS n FROM {tracks} WINDOW TUMBLING (SIZE 10 SECONDS)"
    expected = [{"window_start": stamp(10 * i), "n": n} for i, n in sorted(counts.items())]
    assert drive(geosieve, sql, way=WAYS[2]).rows == expected


@pytest.mark.parametrize(
    "call",
    [
        "tracks({}, k, '30 s', 50, min_distance => 20, max_duration => '90 s')",
        "stops({}, k, 40, '25 s', '30 s', 50)",
    ],
)
def test_they_go_on_from_a_checkpoint_with_their_counts(geosieve, call):
    rows = make_voyages(4, count=500)
    geosieve.write("in.ndjson", as_lines(rows))
    select = "SELECT * FROM " + call.format(source("in.ndjson", 9))
    check_resumes(geosieve, select)
    sql = f" CREATE STREAM s AS {select}; CREATE SINK o FROM s TO 'out.ndjson'"
    stats = drive(geosieve, sql, "--restore", geosieve.folder / "snap.3").stats
    _, counts = trails_of(fixes_of(rows), 30, 50)
    assert {name: stats[name] for name in counts} == counts


@pytest.mark.parametrize(
    ("key", "call", "remedy", "count"),
    [
        ("1", "tracks({}, '10 s'", "max_duration => '1 hour'", 112),
        ("t", "stops({}, 10, '1 minute'", "gap => '1 hour'", 0),
    ],
)
def test_state_counts_against_memory_and_is_let_go(geosieve, key, call, remedy, count):
    lines = (f"{1700000000 + i},{i % 9},1\n" for i in range(400_000 if count else 80_000))
    geosieve.write("in.csv", "t,lon,lat\n" + "".join(lines))
    stream = f"'in.csv' WITH (time = 't', lateness = '0 s'), {key}"
    sql = f"SELECT count(geom) AS n FROM {call.format(stream)}"
    assert remedy in geosieve.query(f"{sql})", "--memory", "6MB", status=1).stderr
    assert geosieve.rows(f"{sql}, {remedy})", "--memory", "6MB") == [{"n": count}]


@pytest.mark.parametrize(
    ("key", "column"),
    [("ship.id", {"id": "a"}), ("s + 1", {"key": 1}), ("ship", {"ship": {"id": "a"}})],
)
def test_the_key_keeps_its_name_and_value(geosieve, key, column):
    geosieve.write("in.ndjson", as_lines([{"s": 0, "ship": {"id": "a"}, "lon": 1, "lat": 1}]))
    (row,) = geosieve.rows(f"SELECT * FROM tracks('in.ndjson', {key}, '1 s')")
    assert dict(list(row.items())[:1]) == column


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("tracks('in.csv', ship)", "tracks needs gap"),
        ("tracks('in.csv', ship, '1 s', 0)", "max_speed_mps must be more than 0"),
        ("tracks('in.csv', ship, '1 s', simplify => -1)", "simplify must be 0 or more"),
        ("tracks('in.csv', geom, '1 s')", "tracks has a column geom of its own"),
        ("tracks('in.csv' TABLESAMPLE BERNOULLI (50%), ship, '1 s')", "sample the result instead"),
        ("stops((SELECT 1 AS k), k, 5, '1 s')", "has no geometry"),
        ("stops('in.csv', ship, -5, '1 s')", "radius must be 0 or more"),
        ("stops('in.csv', ship, 5, '0 s')", "min_duration must be longer than 0"),
    ],
)
def test_a_wrong_call_is_explained(geosieve, call, message):
    write_fixes(geosieve, (0, 1, 1))
    assert message in geosieve.query(f"SELECT * FROM {call}", status=2).stderr
