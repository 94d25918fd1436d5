"""A run that is restored in a new process ends as if it had never stopped."""

import csv
import gzip
import io
import json

import pytest

from driving import (
    JOIN,
    RESERVED,
    SPLIT,
    as_csv,
    assert_same_rows,
    drive,
    halves,
    make_trips,
)

TRIPS = make_trips(400)
SAVING, RESTORING = (2, 1500, 2), (3, 700, 0)
DIED = 9


def spoiled_csv():
    """With a rejected record and a late one every so often."""
    parts = [as_csv(TRIPS[i : i + 50]).split("\n", 1) for i in range(0, len(TRIPS), 50)]
    spoilers = "short\n-5,2024-03-01 00:00:01,1,1,late,1,n\n"
    return parts[0][0] + "\n" + spoilers.join(body for _, body in parts)


@pytest.fixture
def trips(geosieve):
    geosieve.write("trips.csv", spoiled_csv())
    geosieve.write("sides.geojson", halves(SPLIT))
    return geosieve


def read_output(path):
    content = path.read_bytes()
    text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
    return (
        [json.loads(line) for line in text.splitlines()]
        if ".ndjson" in path.name
        else [{"text": text}]
    )


def save_all(geosieve, sql, every=4, way=SAVING, **options):
    outcome = drive(geosieve, sql, "--barrier", every, "--save", "snap", way=way, **options)
    return outcome, sorted(geosieve.folder.glob("snap.*"), key=lambda path: int(path.suffix[1:]))


def check_restores(geosieve, sql, outputs=("out.ndjson",), every=4, way=SAVING, **options):
    """Each restore finds the files of a finished run, and has to drop what came after it."""
    paths = [geosieve.folder / name for name in outputs]
    whole = drive(geosieve, sql, **options)
    expected = [read_output(path) for path in paths]
    assert all(expected)
    saving, snapshots = save_all(geosieve, sql, every, way, **options)
    assert saving.stats == whole.stats
    assert len(snapshots) >= 3
    # Latest first, since a compressed file is only the same up to the snapshot.
    for snapshot in reversed(snapshots):
        for path in paths:
            with path.open("ab") as file:
                file.write(b"half a row")
        restored = drive(geosieve, sql, "--restore", snapshot, way=RESTORING, **options)
        assert restored.stats == whole.stats, snapshot.name
        for path, rows in zip(paths, expected, strict=True):
            assert_same_rows(read_output(path), rows)
    return whole


def into_file(select, name="out.ndjson"):
    return f"CREATE STREAM result AS {select}; CREATE SINK out FROM result TO '{name}'"


LATE = "'trips.csv' WITH (lateness = '2 minutes', on_late = 'drop')"
TUMBLING, CUMULATIVE = "WINDOW TUMBLING (SIZE 10 MINUTES)", "WINDOW CUMULATIVE (EVERY 10 MINUTES)"
MEASURES = "count(*) AS n, sum(fare) AS total, avg(fare) AS mean"
CELLS = f"SELECT ST_GeoHash(geom, 4) AS cell, {MEASURES} FROM {LATE}"
QUERIES = {
    "rows": "SELECT * FROM 'trips.csv'",
    "groups": f"SELECT kind, {MEASURES}, min(note) AS note, max(seen) AS last "
    "FROM 'trips.csv' GROUP BY kind",
    "distinct": "SELECT DISTINCT note FROM 'trips.csv'",
    "joined": f"SELECT s.name, {MEASURES} FROM 'trips.csv' t {JOIN} GROUP BY s.name",
    "sorted": "SELECT id, seen, note, ST_GeoHash(geom, 9) AS cell FROM 'trips.csv' ORDER BY kind",
    "top": "SELECT id FROM 'trips.csv' ORDER BY kind DESC LIMIT 30",
    "limit": "SELECT id FROM 'trips.csv' LIMIT 260 OFFSET 147",
    "open windows": f"SELECT window_start, {MEASURES} FROM 'trips.csv' {TUMBLING}",
    "closing windows": f"SELECT window_start, kind, {MEASURES} FROM {LATE} {TUMBLING} GROUP BY 2",
    "cumulative": f"SELECT window_start, window_end, {MEASURES} FROM {LATE} {CUMULATIVE}",
    "top of windows": f"SELECT id FROM {LATE} {TUMBLING} ORDER BY fare LIMIT 3",
    "replaced time": f"SELECT window_start, count(*) AS n FROM "
    f"(SELECT seen + INTERVAL 3 MINUTES AS event_time FROM {LATE}) {TUMBLING}",
    "chained windows": f"SELECT window_start, max(n) AS n FROM (SELECT count(*) AS n FROM {LATE} "
    "WINDOW TUMBLING (SIZE 1 MINUTE)) WINDOW TUMBLING (SIZE 20 MINUTES)",
    "sampled": f"{CELLS} TABLESAMPLE GEOHASH (30 PERCENT, bits => 20) GROUP BY cell",
    "sampled polygons": f"SELECT s.name, {MEASURES} FROM 'trips.csv' t "
    f"TABLESAMPLE POLYGONS (30 PERCENT, area => 'sides.geojson') {JOIN} GROUP BY s.name",
    "sample of results": f"SELECT * FROM (SELECT kind, count(*) AS n FROM {LATE} {TUMBLING} "
    "GROUP BY kind) TABLESAMPLE BERNOULLI (50 PERCENT)",
    "min_per_cell": f"{CELLS} {RESERVED} GROUP BY cell",
    "min_per_cell tumbling": f"{CELLS} {RESERVED} {TUMBLING} GROUP BY cell",
    "min_per_cell cumulative": f"{CELLS} {RESERVED} {CUMULATIVE} GROUP BY cell",
}


@pytest.mark.parametrize("name", QUERIES)
def test_every_operator_goes_on_from_a_snapshot(trips, name):
    check_restores(trips, into_file(QUERIES[name]))


def test_a_snapshot_may_fall_anywhere_in_a_quoted_record(geosieve):
    geosieve.write("trips.csv", as_csv([trip for trip in TRIPS if len(trip["note"]) > 40][:3]))
    check_restores(geosieve, into_file(QUERIES["rows"]), every=1, way=(2, 23, 2))


@pytest.mark.threads
def test_every_kind_of_file_is_continued_and_so_are_dead_letters(trips):
    names = ["out.csv", "out.geojson", "out.json", "out.csv.gz", "out.geojson.gz"]
    sql = f"""CREATE SOURCE trips FROM 'trips.csv'
              WITH (lateness = '2 minutes', on_late = 'drop', dead_letter = 'letters.ndjson.gz');
              CREATE STREAM result AS SELECT id, note FROM trips {TUMBLING} WHERE id > 100;"""
    sql += "".join(f"CREATE SINK s{i} FROM result TO '{name}';" for i, name in enumerate(names))
    whole = check_restores(trips, sql, [*names, "letters.ndjson.gz"], every=3)
    assert whole.stats["rejected"] == 7
    assert whole.stats["late"] >= 6
    features = json.loads((trips.folder / "out.geojson").read_text())["features"]
    assert len(features) == whole.stats["written"] / len(names)


TOTALS = f"""SELECT window_start, sum(id) AS total
             FROM '{{}}' WITH (lateness = '1 minute', on_late = 'drop') {TUMBLING}"""


@pytest.mark.parametrize("source", ["gzip", "ndjson", "geojson", "pattern"])
def test_every_kind_of_input_is_taken_up_where_it_was_left(geosieve, source):
    point = {"type": "Point", "coordinates": [1, 1]}
    features = [{"type": "Feature", "geometry": point, "properties": trip} for trip in TRIPS]
    files = {
        "gzip": {"in.csv.gz": gzip.compress(spoiled_csv().encode())},
        "ndjson": {"in.ndjson": "\n".join(map(json.dumps, TRIPS))},
        "geojson": {"in.geojson": json.dumps({"type": "FeatureCollection", "features": features})},
        "pattern": {f"in{i}.csv": as_csv(TRIPS[i::4]) for i in range(4)} | {"in1b.csv": ""},
    }[source]
    for name, content in files.items():
        geosieve.write(name, content)
    size = sum(map(len, files.values())) if "json" in source else len(spoiled_csv())
    check_restores(geosieve, into_file(TOTALS.format("in*")), way=(2, size // 12, 2), every=2)


def test_standard_input_is_taken_up_when_it_is_sent_again(geosieve):
    lines = "".join(f"{i},2024-03-01 {i // 1000:02}:00:00\n" for i in range(12_000))
    sql = into_file(TOTALS.format("-"))
    check_restores(geosieve, sql, way=(2, 20_000, 2), every=3, stdin="id,t\n" + lines)


def test_a_table_that_is_read_as_a_stream_is_taken_up_too(geosieve):
    geosieve.write("in.csv", "id\n" + "".join(f"{i}\n" for i in range(14_000)))
    sql = "CREATE TABLE t FROM 'in.csv';" + into_file("SELECT id FROM t WHERE id % 100 = 0")
    assert check_restores(geosieve, sql, every=1).stats["written"] == 140


def test_a_source_that_had_ended_is_not_read_again(trips):
    trips.write("few.csv", as_csv(TRIPS[:5]))
    sql = into_file(QUERIES["top"]) + (
        "; CREATE STREAM few AS SELECT id FROM 'few.csv' ORDER BY id DESC"
        "; CREATE SINK other FROM few TO 'few.geojson.gz'"
    )
    check_restores(trips, sql, ["out.ndjson", "few.geojson.gz"])


def test_a_limit_that_was_reached_reads_no_more(trips):
    sql = into_file("SELECT id FROM 'trips.csv' LIMIT 1")
    saving, snapshots = save_all(trips, sql, every=1)
    assert drive(trips, sql, "--restore", snapshots[0]).stats == saving.stats


@pytest.mark.threads
def test_a_run_that_dies_again_and_again_writes_each_row_once(geosieve):
    geosieve.write("trips.csv", as_csv(TRIPS))
    sql = into_file("SELECT id, note FROM 'trips.csv'", "out.csv.gz") + " WITH (raw = true)"
    restore = ()
    for _ in range(4):
        flags = ("--barrier", 2, "--save", "snap", "--die-at", 3, *restore)
        drive(geosieve, sql, *flags, way=(8, 1000, 2), status=DIED)
        restore = ("--restore", "snap.2")
    assert drive(geosieve, sql, *restore).stats["written"] == len(TRIPS)
    text = read_output(geosieve.folder / "out.csv.gz")[0]["text"]
    rows = list(csv.reader(io.StringIO(text, newline="")))
    assert rows == [["id", "note"], *([str(trip["id"]), trip["note"]] for trip in TRIPS)]


def test_the_late_records_before_a_snapshot_still_count(trips):
    sql = into_file(QUERIES["closing windows"].replace(", on_late = 'drop'", ""))
    saving, snapshots = save_all(trips, sql, status=1)
    restored = drive(trips, sql, "--restore", snapshots[-1], status=1)
    assert "would have let all in" in saving.stderr
    assert restored.stderr.splitlines()[-1] == saving.stderr.splitlines()[-1]


def refusal(geosieve, sql, snapshot):
    """The message. What was written must be left alone."""
    before = (geosieve.folder / "out.ndjson").read_bytes()
    outcome = drive(geosieve, sql, "--restore", snapshot, status=1)
    assert (geosieve.folder / "out.ndjson").read_bytes() == before
    return outcome.stderr


def test_a_damaged_snapshot_is_refused(trips):
    sql = into_file(QUERIES["groups"])
    good = save_all(trips, sql)[1][1].read_bytes()
    places = [0, 8, 20, len(good) // 2, len(good) - 9, len(good) - 1]
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in places]
    for damaged in [*flipped, good[:3], good[:8], good[:-8], good[:-1], good + b"\0"]:
        assert "the snapshot is damaged" in refusal(trips, sql, trips.write("bad", damaged))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sum(fare)", "sum(id)"),
        ("AS total", "AS other"),
        ("fare > 5", "fare > 6"),
        ("10 MINUTES", "20 MINUTES"),
        ("TUMBLING (SIZE", "CUMULATIVE (EVERY"),
        ("2 minutes", "3 minutes"),
        ("REPEATABLE (5)", "REPEATABLE (6)"),
        ("on_late = 'drop'", "on_late = 'drop', null = '1'"),
        ("on_late = 'drop'", "on_late = 'drop', timezone = 'Asia/Tokyo'"),
    ],
)
def test_the_snapshot_of_another_query_is_refused(trips, old, new):
    sql = into_file(f"{CELLS} {RESERVED} {TUMBLING} WHERE fare > 5 GROUP BY cell")
    snapshot = save_all(trips, sql, every=8)[1][0]
    assert "snapshot" in refusal(trips, sql.replace(old, new), snapshot)


def test_a_snapshot_is_refused_for_other_files_of_a_pattern(trips):
    sql = into_file("SELECT id FROM 't*.csv'")
    snapshot = save_all(trips, sql)[1][0]
    (trips.folder / "trips.csv").rename(trips.folder / "tours.csv")
    assert "no longer matches trips.csv" in refusal(trips, sql, snapshot)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_an_input_that_has_shrunk_is_an_error(geosieve, pack):
    geosieve.write("trips.csv", pack(as_csv(TRIPS).encode()))
    sql = into_file(QUERIES["rows"])
    snapshot = save_all(geosieve, sql)[1][-1]
    geosieve.write("trips.csv", pack(as_csv(TRIPS[:50]).encode()))
    stderr = drive(geosieve, sql, "--restore", snapshot, status=1).stderr
    assert "trips.csv is not the file that was read" in stderr


def test_a_result_that_waits_for_another_cannot_be_saved(trips):
    outcome, snapshots = save_all(trips, f"{QUERIES['top']}; {QUERIES['rows']}", status=1)
    assert "write it with CREATE SINK" in outcome.stderr
    assert not snapshots


def test_an_output_that_has_shrunk_is_an_error(trips):
    sql = into_file(QUERIES["rows"])
    snapshot = save_all(trips, sql)[1][-1]
    trips.write("out.ndjson", "{}\n")
    assert "out.ndjson is shorter" in refusal(trips, sql, snapshot)


TABLES = "CREATE TABLE old FROM 'old.geojson'; CREATE TABLE new FROM 'new.geojson';"


@pytest.fixture
def tables(geosieve):
    """Each record is 16 bytes, at longitude 1."""
    geosieve.write(
        "in.csv", "id,lon,lat\n" + "".join(f"{1000 + i},1.000,1.00\n" for i in range(200))
    )
    geosieve.write("old.geojson", halves(0.5))
    geosieve.write("new.geojson", halves(1.5))
    return geosieve


@pytest.mark.threads
@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_table_is_replaced_exactly_at_a_barrier(tables, threads):
    sql = f"{TABLES} SELECT name FROM 'in.csv' t JOIN old ON ST_Intersects(old.geom, t.geom)"
    outcome = drive(tables, sql, "--barrier", 4, "--replace-at", 3, way=(threads, 160, 2))
    assert [row["name"] for row in outcome.rows] == ["east"] * 120 + ["west"] * 80


def test_a_table_is_not_replaced_by_one_with_other_columns(tables):
    tables.write("new.geojson", halves(1.5, names=(1, 2)))
    sql = f"{TABLES} SELECT name FROM 'in.csv' t JOIN old ON ST_Intersects(old.geom, t.geom)"
    outcome = drive(tables, sql, "--barrier", 4, "--replace-at", 1, way=(2, 160, 2), status=2)
    assert "its columns cannot change" in outcome.stderr


def test_the_strata_of_a_running_sample_are_not_replaced(tables):
    sql = f"{TABLES} SELECT count(*) FROM 'in.csv' TABLESAMPLE POLYGONS (50 PERCENT, area => old)"
    outcome = drive(tables, sql, "--barrier", 4, "--replace-at", 1, way=(2, 160, 2), status=2)
    assert "the strata of a running sample" in outcome.stderr
