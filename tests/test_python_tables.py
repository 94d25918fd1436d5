"""What geosieve.query() takes as a table."""

import gc
import io
import itertools
import json
import logging
import queue
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import shapely

import geosieve as gs

NOON = datetime(2016, 1, 31, 12, tzinfo=UTC)
LONG = "text that is too long for a view to hold: Zürich"


def column(values, sql="SELECT v FROM t"):
    return [row.v for row in gs.query(sql, t=pa.table({"v": values}))]


def trips(count, seed=0):
    draw = np.random.default_rng(seed)
    return pa.table(
        {
            "lon": draw.uniform(-74.1, -73.8, count),
            "lat": draw.uniform(40.6, 40.9, count),
            "kind": draw.choice(["cash", "card", "other"], count),
            "fare": pa.array(draw.gamma(2, 7, count), mask=draw.random(count) < 0.1),
            "at": np.datetime64("2016-01-01", "us") + np.arange(count) * 1_000_000,
        }
    )


SAME = [
    (pa.null(), [None, None]),
    (pa.bool_(), [True, False]),
    *((getattr(pa, f"int{n}")(), [-(2 ** (n - 1)), 2 ** (n - 1) - 1]) for n in (8, 16, 32, 64)),
    *((getattr(pa, f"uint{n}")(), [0, min(2**n, 2**63) - 1]) for n in (8, 16, 32, 64)),
    *((kind, [-1.5, 2**-24]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, ["", LONG, "short"]) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(
        (pa.timestamp(unit, "Asia/Tokyo"), [NOON, NOON.replace(year=1901)])
        for unit in ("s", "ms", "us", "ns")
    ),
    *((pa.duration(unit), [timedelta(days=-3, seconds=1)]) for unit in ("s", "ms", "us", "ns")),
    *((kind, [date(1969, 12, 31), date(2016, 2, 29)]) for kind in (pa.date32(), pa.date64())),
    *(
        (kind(pa.int32()), [[1, None], [], [3]])
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ),
    (pa.list_(pa.string(), 2), [["a", 'quo"te'], ["c", None]]),
    (pa.struct({"a": pa.list_(pa.struct({"b": pa.bool_()}))}), [{"a": [{"b": True}, None]}]),
    (pa.dictionary(pa.uint8(), pa.string()), ["x", "y", "x"]),
]
CHANGED = [
    (pa.decimal128(20, 3), [Decimal("-12345678.901"), Decimal("0.1")], [-12345678.901, 0.1]),
    (pa.decimal32(5, 0), [Decimal(-7)], [-7]),
    (pa.decimal256(50, 2), [Decimal("-1e30")], [-1e30]),
    (pa.binary(), [b"\0\xff"], ["00ff"]),
    (pa.binary(3), [b"abc"], ["616263"]),
    (pa.time32("ms"), [time(1, 2, 3)], [timedelta(hours=1, minutes=2, seconds=3)]),
    (pa.map_(pa.int8(), pa.string()), [[(1, "a"), (2, None)]], [{"1": "a", "2": None}]),
    (pa.json_(), ['{"a": [1]}', "2"], [{"a": [1]}, 2]),
    (pa.float64(), [float("nan"), 1.0], [None, 1.0]),
]


@pytest.mark.parametrize(
    ("kind", "given", "wanted"), [(k, v, v) for k, v in SAME] + CHANGED, ids=lambda v: str(v)[:24]
)
def test_each_arrow_type_is_read_with_nulls_and_from_a_slice(kind, given, wanted):
    array = pa.array([*given, None] * 12, kind).slice(3)
    assert column(array) == ([*wanted, None] * 12)[3:]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (pa.array([1.0, float("inf")]), "infinite"),
        (pa.array([1, 2**63], pa.uint64()), "beyond the largest"),
        (pa.array([0, 2**62], pa.timestamp("us")), "out of range"),
        (pa.array([b"a", b"\xff"]).view(pa.string()), "not UTF-8"),
        (pa.array(["1", "{"], pa.json_()), "not JSON"),
        (pa.array([1, 2**64], pa.decimal128(20, 0)).view(pa.decimal128(9, 0)), "more digits"),
    ],
)
def test_a_bad_value_is_null_counted_and_placed(bad, cause, caplog):
    result = gs.query("SELECT v FROM t", t=pa.table({"v": pa.chunked_array([bad[:1], bad])}))
    assert [row.v is None for row in result] == [False, False, True]
    assert result.counters["bad_values"] == 1
    assert "app://t: row 3: in column v" in caplog.text
    assert cause in caplog.text


def test_a_type_that_cannot_be_read_matters_only_if_it_is_used():
    table = pa.table({"v": [1], "odd": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    assert list(gs.query("SELECT v FROM t", t=table)) == [{"v": 1}]
    with pytest.raises(gs.Error, match="odd has the Arrow type 'tin'"):
        list(gs.query("SELECT * FROM t", t=table))


@pytest.mark.parametrize(
    ("first", "later"),
    [(1, 2.5), (1, "a"), (1, "007"), (None, 1), ([1], 1), ([1], [2.5]), ({"a": 1}, {"b": 1})],
    ids=str,
)
def test_a_batch_whose_type_does_not_fit_its_schema_matters_only_in_that_column(first, later):
    def stream():
        batches = [pa.record_batch({"n": [1], "v": [value]}) for value in (first, later)]
        return pa.RecordBatchReader.from_batches(batches[0].schema, batches)

    assert list(gs.query("SELECT sum(n) AS n FROM t", t=stream())) == [{"n": 2}]
    with pytest.raises(gs.Error, match="column v has another type in a record batch"):
        list(gs.query("SELECT v FROM t", t=stream()))


@pytest.mark.parametrize(
    ("first", "later"), [(0.5, 2), (1, 2.0), (1, None), ("a", None), ([0.5], [2])], ids=str
)
def test_later_batches_are_converted_and_matched_by_name(first, later):
    batches = [pa.record_batch({"n": [1], "v": [first]}), pa.record_batch({"v": [later], "n": [2]})]
    rows = list(gs.query("SELECT * FROM t", t=iter(batches)))
    assert rows == [{"n": 1, "v": first}, {"n": 2, "v": later}]


def test_times_without_a_zone_are_in_the_sources():
    naive = pa.array([NOON.replace(tzinfo=None)])
    assert column(naive) == [NOON]
    assert column(naive, "SELECT v FROM t WITH (timezone = 'America/New_York')") == [
        NOON + timedelta(hours=5)
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [3], "y": [4], "time": [int(NOON.timestamp() * 1000)]},
        {"place": ["POINT (3 4)"], "seen": [NOON.isoformat()]},
        {"gps": [{"lon": 3.0, "lat": 4.0}], "day": [NOON]},
        {"g": [shapely.Point(3, 4).wkb], "day": [NOON]},
    ],
)
def test_position_and_time_are_found(columns):
    (row,) = gs.query("SELECT geom, event_time FROM t", t=pa.table(columns))
    assert (shapely.geometry.shape(row.geom), row.event_time) == (shapely.Point(3, 4), NOON)


def test_every_kind_of_table_gives_duckdbs_answer(tmp_path):
    table = trips(20_000)
    pq.write_table(table, tmp_path / "trips.parquet", row_group_size=3000)
    records = table.to_pylist()
    waiting = queue.SimpleQueue()
    for record in [*records, None]:
        waiting.put(record)
    sql = "SELECT kind, count(fare) AS n, avg(fare) AS fare FROM t WHERE lat > 40.7 GROUP BY kind"
    wanted = {
        kind: (n, pytest.approx(mean))
        for kind, n, mean in duckdb.from_arrow(table).query("t", sql).fetchall()
    }
    lines = [json.dumps(record, default=str) for record in records]
    (tmp_path / "trips.ndjson").write_text("\n".join(lines))
    for given in [
        table,
        table.to_batches()[0],
        table.to_reader(777),
        iter(table.to_batches(5000)),
        pyarrow.dataset.dataset(tmp_path / "trips.parquet"),
        table.to_pandas(),
        table.to_pandas().set_index("kind"),
        pl.from_arrow(table),
        pl.concat([pl.from_arrow(table[:7]), pl.from_arrow(table[7:])], rechunk=False),
        pl.scan_parquet(tmp_path / "trips.parquet"),
        records,
        lines,
        "\n".join(lines).encode(),
        table.to_pandas().to_csv().encode(),
        tmp_path / "trips.ndjson",
        iter(records),
        waiting,
        gs.query("SELECT * FROM t", t=table),
    ]:
        # A live source gives running results first.
        found = {row.kind: (row.n, row.fare) for row in gs.query(sql, t=given)}
        assert found == wanted, type(given)


def test_rows_and_samples_do_not_depend_on_threads_or_batches():
    table = trips(30_000)
    sql = "SELECT at, fare FROM t TABLESAMPLE GEOHASH (10 PERCENT) REPEATABLE (3)"
    wanted = gs.query(sql, {"threads": 1}, t=table).to_arrow()
    assert 2500 < len(wanted) < 4500
    draw = random.Random(1)
    for threads in (2, 5):
        cuts = [0, *sorted(draw.choices(range(len(table)), k=30)), len(table)]
        pieces = [table.slice(a, b - a) for a, b in itertools.pairwise(cuts)]
        found = gs.query(sql, {"threads": threads}, t=pa.concat_tables(pieces)).to_arrow()
        assert found.equals(wanted)


def test_the_callers_memory_is_left_as_it_was_and_given_back():
    gc.collect()
    before = pa.total_allocated_bytes()
    table = pa.table({"lon": [500.0, 1e5, None], "lat": [1.0, 2.0, 3.0]})
    copy = table.to_pydict()
    assert len(list(gs.query("SELECT geom FROM t WITH (crs = 'EPSG:3857')", t=table))) == 3
    assert table.to_pydict() == copy
    del table
    gc.collect()
    assert pa.total_allocated_bytes() == before


def zones():
    shapes = [shapely.Point(-74 + i / 20, 40.75).buffer(0.03) for i in range(4)]
    return geopandas.GeoDataFrame({"name": list("abcd")}, geometry=shapes, crs=4326)


def as_parquet(frame, **options):
    file = io.BytesIO()
    frame.to_parquet(file, **options)
    return pq.read_table(file)


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.to_crs(2263),
        lambda frame: as_parquet(frame.to_crs(3857)),
        lambda frame: frame.__geo_interface__,
        lambda frame: frame.to_dict("records"),
        pd.DataFrame,
    ],
)
def test_a_spatial_join_agrees_with_geopandas(form):
    table = trips(3000)
    points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    wanted = geopandas.GeoDataFrame(geometry=points).sjoin(zones())["name"].value_counts()
    sql = "SELECT name, count(*) AS n FROM t JOIN z ON ST_Intersects(z.geom, t.geom) GROUP BY name"
    assert {r.name: r.n for r in gs.query(sql, t=table, z=form(zones()))} == wanted.to_dict()


@pytest.mark.parametrize("interleaved", [True, False])
def test_geoarrow_points_are_read_and_its_other_layouts_are_refused(interleaved):
    points = geopandas.GeoDataFrame(geometry=[shapely.Point(1, 2), None, shapely.Point(3, 4)])
    native = {"geometry_encoding": "geoarrow", "interleaved": interleaved}
    result = gs.query("SELECT ST_Y(geom) AS y FROM t", t=pa.table(points.to_arrow(**native))[1:])
    assert [row.y for row in result] == [None, 4]
    with pytest.raises(gs.Error, match="encode it as WKB"):
        list(gs.query("SELECT geometry FROM t", t=zones().to_arrow(**native)))


def test_late_rows_go_to_the_dead_letters_whole(tmp_path):
    table = pa.table({"at": [NOON, NOON - timedelta(days=1)], "id": ["a", "b"]})
    sql = """SELECT count(*) AS n FROM t WITH (lateness = '1 s', on_late = 'drop', dead_letter = $l)
        WINDOW TUMBLING (SIZE 1 HOUR)"""
    assert list(gs.query(sql, t=table, l=tmp_path / "late.ndjson")) == [{"n": 1}]
    letter = json.loads((tmp_path / "late.ndjson").read_text())
    assert json.loads(letter["record"]) == {"at": "2016-01-30T12:00:00Z", "id": "b"}


def test_a_table_is_read_as_often_as_sql_asks_but_a_stream_once():
    table = pa.table({"n": [1, 2, 3]})
    sql = "SELECT count(*) AS n FROM t a JOIN t b ON a.n = b.n"
    assert list(gs.query(sql, t=table)) == [{"n": 3}]
    with pytest.raises(gs.Error, match="only once"):
        list(gs.query(sql, t=table.to_reader()))


def test_a_named_query_hides_a_table_and_values_are_never_sql():
    sql = "WITH t AS (SELECT n + $more AS n FROM t) SELECT n, $text AS s FROM t"
    assert list(gs.query(sql, t=[{"n": 1}], more=2, text="'; --")) == [{"n": 3, "s": "'; --"}]


@pytest.mark.parametrize("empty", [[], iter([]), pa.table({"n": pa.array([], pa.int8())})])
def test_an_empty_table_counts_nothing(empty):
    assert [row.c for row in gs.query("SELECT count(n) AS c FROM t", t=empty)] == [0]


def test_unusual_values_in_records_are_taken():
    record = {
        "numpy": [np.float32(1.5), np.int8(2), np.arange(2), np.datetime64(NOON.date(), "ns")],
        "missing": [float("nan"), pd.NA, pd.NaT],
        "exact": [Decimal("1.25"), 2**70, 3.0, "\u2028\U0001f600\0"],
        7: {1},
    }
    (row,) = gs.query("SELECT * FROM t", t=[record])
    assert row == {
        "numpy": [1.5, 2, [0, 1], "2016-01-31T00:00:00"],
        "missing": [None] * 3,
        "exact": [1.25, 2**70, 3.0, "\u2028\U0001f600\0"],
        "7": [1],
    }
    assert type(row.exact[2]) is float


@pytest.mark.parametrize("form", ["frame", "mixed", "parquet", "plain"])
def test_the_position_is_the_active_geometry_in_its_crs(form, tmp_path):
    start, end = (geopandas.points_from_xy([x, x], [4, 4], crs=4326).to_crs(3857) for x in (1, 3))
    frame = geopandas.GeoDataFrame({"geometry": start, "end": end}, geometry="end")
    if form == "mixed":
        frame["note"] = [1, "a"]
    elif form == "parquet":
        frame.to_parquet(tmp_path / "t.parquet")
        frame = pq.read_table(tmp_path / "t.parquet")
    elif form == "plain":
        frame = pd.DataFrame({"end": end})
    rows = gs.query("SELECT ST_X(geom) AS x FROM t", t=frame)
    assert [row.x for row in rows] == pytest.approx([3, 3])


def test_a_dictionary_of_geometries_keeps_their_crs():
    class Mercator(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return b'{"crs": "EPSG:3857"}'

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, _):
            return cls(storage, "geoarrow.wkb")

    wkb = pa.array(shapely.to_wkb(geopandas.points_from_xy([3], [4], crs=4326).to_crs(3857)))
    points = pa.ExtensionArray.from_storage(Mercator(pa.binary(), "geoarrow.wkb"), wkb)
    twice = pa.DictionaryArray.from_arrays([0, 0], points)
    assert column(twice, "SELECT ST_X(geom) AS v FROM t") == pytest.approx([3, 3])


def test_an_index_of_times_needs_no_name():
    frame = pd.DataFrame({"v": [1]}, index=pd.DatetimeIndex([NOON]))
    assert list(gs.query("SELECT event_time FROM t", t=frame)) == [{"event_time": NOON}]


def test_numpys_scalars_are_values_and_a_setting_is_no_keyword():
    sql = "SELECT $a AS a, $b::TIMESTAMP AS b"
    (row,) = gs.query(sql, a=np.True_, b=np.datetime64("2016-01-31T12:00", "ns"))
    assert row == {"a": True, "b": NOON}
    assert list(gs.query("SELECT $state AS s", state="NY")) == [{"s": "NY"}]
    with pytest.raises(TypeError, match="strict is a setting"):
        gs.query("SELECT 1", strict=True)


def test_what_is_no_table_is_refused():
    loop = {}
    loop["self"] = loop
    for given, kind, cause in [
        (object(), TypeError, "t is of type object"),
        ({"a": [1]}, TypeError, "t is of type dict"),
        ({"type": ["a"]}, TypeError, "t is of type dict"),
        (None, TypeError, "t is None"),
        ("trips.csv", gs.SQLError, "a file needs a Path"),
        (pd.DataFrame({"p": pd.period_range("2016", periods=1)}), gs.Error, "pandas.period"),
        ([1], TypeError, "a record is a dict"),
        ([{"a": object()}], TypeError, "cannot hold a value of type object"),
        (iter([{"a": object()}]), TypeError, "cannot hold a value of type object"),
        ([loop], ValueError, "nested over"),
        (pa.chunked_array([[1]]), gs.SQLError, "not a table"),
    ]:
        with pytest.raises(kind, match=cause):
            list(gs.query("SELECT * FROM t", t=given))


def test_a_failing_iterator_gives_its_rows_and_then_its_exception():
    def records():
        yield from ({"n": n} for n in range(3))
        raise KeyError("gone")

    result = gs.query("SELECT n FROM t", t=records())
    assert [next(result).n for _ in range(3)] == [0, 1, 2]
    with pytest.raises(KeyError, match="gone") as caught:
        next(result)
    assert caught.traceback[-1].name == "records"
    with pytest.raises(KeyError):
        gs.query("SELECT count(*) FROM t WINDOW TUMBLING (SIZE 9 ROWS)", t=records()).__next__()


def test_a_failing_arrow_stream_fails_the_query():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise OSError("the disk has gone")

    with pytest.raises(gs.Error, match=r"app://t: .*the disk has gone"):
        list(gs.query("SELECT count(*) FROM t", t=batches()))


def test_notes_are_logged(caplog):
    caplog.set_level(logging.INFO, "geosieve")
    list(gs.query("SELECT geom FROM t", t=trips(1)))
    assert "the position is (lon, lat)" in caplog.text


@pytest.mark.slow
def test_a_taxi_file_gives_the_same_cells_from_polars_as_from_the_command(geosieve, data):
    path = data / "taxi/yellow_2016-03_first15k.csv"
    sql = """SELECT ST_GeoHash(geom, 6) AS cell, count(*) AS n, max(trip_distance) AS most
        FROM {} GROUP BY cell ORDER BY cell"""
    # The last row is cut off, so the command rejects it.
    frame = pl.read_csv(path, infer_schema_length=None)[:-1]
    assert list(gs.query(sql.format("t"), t=frame)) == geosieve.rows(sql.format(f"'{path}'"))


def test_cells_by_window_agree_with_the_cells_of_each_row():
    table = trips(150_000)
    cell = "window_start, ST_GeoHash(geom, 6)"
    sql = """SELECT {} AS cell, count(*) AS n, sum(fare) AS s
        FROM t WINDOW TUMBLING (SIZE 1 DAY) GROUP BY ALL"""
    found, wanted = (
        gs.query(sql.format(key), {"threads": 1}, t=table).to_arrow()
        for key in (cell, f"{cell} || ''")
    )
    assert found.equals(wanted)


def test_a_null_among_structs_is_a_row_of_nulls():
    """What lies beneath a null has no meaning."""
    fields = [pa.array([0, 1, 2, 3]), pa.array([0.0, 1.5, float("inf"), 3.5])]
    structs = pa.StructArray.from_arrays(
        fields, ["n", "x"], mask=pa.array([False, False, True, False])
    )
    result = gs.query("SELECT n, x FROM t", t=pa.chunked_array([structs.slice(1)]))
    assert pa.table(result).to_pydict() == {"n": [1, None, 3], "x": [1.5, None, 3.5]}
