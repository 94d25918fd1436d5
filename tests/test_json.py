"""NDJSON, JSON arrays and GeoJSON, against Python's json module."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driving import SMALL_WAYS, drive

RECORDS = [{"a": 1, "b": {"c": [1, "]}"]}}, {"a": 2.5, "b": None}]
POINT = {"type": "Point", "coordinates": [1.5, 2.5]}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def feature(properties, **more):
    return {"type": "Feature", "properties": properties, "geometry": POINT, **more}


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


def read(geosieve, name, text, columns="*"):
    geosieve.write(name, text)
    return geosieve.rows(f"SELECT {columns} FROM '{name}'", "--strict")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ndjson", lines(RECORDS)),
        ("a.ndjson", "\ufeff\n" + lines(RECORDS).replace("\n", "\r\n\r\n")),
        ("a.ndjson", lines(RECORDS).replace("\n", "\r")),
        ("a.ndjson", json.dumps(RECORDS, indent=1)),
        ("a.json", lines(RECORDS).rstrip()),
        ("a.json", lines(RECORDS).replace("\n", "")),
        ("a.json", json.dumps(RECORDS)),
        ("a.json", "".join(json.dumps(record, indent=0) + "\n" for record in RECORDS)),
        ("a.json", "".join("\x1e" + lines([record]) for record in RECORDS)),
        ("a.txt", json.dumps(RECORDS, indent=2)),
    ],
)
def test_every_arrangement_gives_the_same_rows(geosieve, name, text):
    assert read(geosieve, name, text) == RECORDS


VALUE = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(
    derandomize=True,
    database=None,
    max_examples=60,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(values=st.lists(VALUE, min_size=1, max_size=6), is_array=st.booleans(), ascii=st.booleans())
def test_what_python_writes_is_read_back(geosieve, values, is_array, ascii):
    records = [{"v": value, "in": {"v": value}} for value in values]
    encoded = [json.dumps(record, ensure_ascii=ascii) for record in records]
    text = f"[{','.join(encoded)}]" if is_array else "\n".join(encoded)
    rows = read(geosieve, "a.json", text, 'v, "in".v AS w')
    assert rows == [{"v": value, "w": value} for value in values]


def test_the_json_test_suite_passes_as_values_of_records(geosieve, data):
    folder = data / "conformance/json"
    good, bad = (sorted(folder.glob(f"{kind}_*.json")) for kind in "yn")
    assert good and bad
    for path in good + bad:
        # A line end is only white space between tokens, but a bad character in a string.
        value = path.read_bytes().replace(b"\n", b"\r")
        geosieve.write(f"in/{path.name}", b'{"name":"%s","v":%s}\n' % (path.name.encode(), value))
    outcome = geosieve.query("SELECT name, v FROM 'in/*' WITH (format = 'ndjson')")
    wanted = {path.name: json.loads(path.read_bytes()) for path in good}
    assert {row["name"]: row["v"] for row in outcome.rows} == wanted
    assert outcome.stats["rejected"] >= len(bad)


def test_paths_reach_into_objects_and_arrays(geosieve):
    text = lines([{"a": {"B c": [10, {"d": "x"}]}}, {"a": 5}, {}])
    rows = read(geosieve, "a.ndjson", text, 'a."b c"[1] AS p, a."B c"[2].d AS q, a.nope AS r')
    assert rows == [{"p": 10, "q": "x", "r": None}] + [dict.fromkeys("pqr")] * 2


def test_a_path_stays_within_each_value_that_it_enters(geosieve):
    records = [
        '{"r":{"a":{"x":1},"b":2}}',
        '{"r":{"a":{},"b":{"b":3}}}',
        '{"r":{"A":{"b":4},"a":{"B":5,"c":"}"} ,"b":6}}',
        '{"r":{"A":{"b":[7] },"z":{"b":8}}}',
        '{"r":{"a":{"b":[[9],10]},"c":[11]}}',
        '{"r":{"a":{"b":[]},"c":[12,13]}}',
        '{"r":{"a":"{\\"b\\":14}"}}',
    ]
    paths = "r.a.b AS b, r.a.b[2] AS second, r.a.b[-1] AS last, r.a.b[-2][1] AS inside"
    rows = read(geosieve, "a.ndjson", "\n".join(records), paths)
    assert [list(row.values()) for row in rows] == [
        [None] * 4,
        [None] * 4,
        [5, None, None, None],
        [[7], None, 7, None],
        [[[9], 10], 10, 10, 9],
        [[], None, None, None],
        [None] * 4,
    ]


def test_a_field_that_first_appears_late_is_never_lost_in_silence(geosieve):
    geosieve.write("a.ndjson", lines([{"a": "x" * 500}] * 2500 + [{"a": "last", "late": 7}]))
    assert geosieve.rows("SELECT sum(late) AS s FROM 'a.ndjson'") == [{"s": 7}]
    sql = "SELECT * FROM 'a.ndjson' WHERE a = 'last'"
    assert geosieve.rows(sql) == [{"a": "last", "late": 7}]
    assert 'a.ndjson:2501: the field "late"' in geosieve.query(sql, "--format", "csv").stderr


def test_a_misspelt_field_of_a_small_file_is_an_error(geosieve):
    geosieve.write("a.ndjson", lines([{"speed": 1}]))
    assert '"speed"' in geosieve.query("SELECT sped FROM 'a.ndjson'", status=2).stderr


def test_names_in_two_cases_are_one_column_unless_a_record_has_both(geosieve):
    geosieve.write("a.ndjson", lines([{"id": 1, "t": 2, "T": 3}, {"ID": 4, "T": 5}]))
    text = geosieve.query("SELECT * FROM 'a.ndjson'", "--format", "csv").stdout
    assert [line.split(",") for line in text.split()[1:]] == [["1", "2", "3"], ["4", "", "5"]]


def test_of_repeated_names_the_first_counts_whatever_came_before(geosieve):
    text = '{"b":0,"a":1}\n{"a":2,"a":3}\n'
    assert read(geosieve, "a.ndjson", text, "a") == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize(
    ("record", "options", "wanted"),
    [
        ({"a": "NA"}, "null = 'NA'", {"a": None}),
        ({"a": "7"}, "types = 'a integer'", {"a": 7}),
        ({"event_time": 60}, "time_format = 'epoch_s'", {"event_time": "1970-01-01T00:01:00Z"}),
        ({"geom": "POINT (1.5 2.5)"}, "null_island = true", {"geom": POINT}),
    ],
)
def test_a_star_writes_members_as_they_were_read(geosieve, record, options, wanted):
    geosieve.write("a.ndjson", lines([{**record, "z": 1}]))
    text = geosieve.query(f"SELECT * FROM 'a.ndjson' WITH ({options})").stdout
    assert sorted(json.loads(text, object_pairs_hook=list), key=lambda pair: pair[0]) == json.loads(
        json.dumps({**wanted, "z": 1}), object_pairs_hook=list
    )


def test_a_fraction_is_not_rounded_into_a_declared_integer(geosieve):
    geosieve.write("a.ndjson", lines([{"n": 2.0}, {"n": 2.5}]))
    outcome = geosieve.query("SELECT n FROM 'a.ndjson' WITH (types = 'n integer')")
    assert outcome.rows == [{"n": 2}, {"n": None}]
    assert outcome.stats["bad_values"] == 1


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(collection(feature({"n": 1}))),
        json.dumps(collection(feature({"n": 1})), indent=2, sort_keys=True),
        json.dumps(feature({"n": 1}), indent=2),
        json.dumps([feature({"n": 1})]),
        lines([feature({"n": 1})]),
    ],
)
def test_the_properties_of_features_are_columns(geosieve, text):
    assert read(geosieve, "a.geojson", text) == [{"n": 1, "geom": POINT}]


def test_a_collection_is_known_by_a_long_first_feature(geosieve):
    long = feature({"text": "x" * 200_000})
    text = '{"features":[\n' + json.dumps(long) + '\n],"type":"FeatureCollection"}'
    assert read(geosieve, "a.geojson", text, "geom") == [{"geom": POINT}]


def test_the_id_of_a_feature_is_a_column(geosieve):
    text = json.dumps(collection(feature({"n": 1}, id="a"), feature(None, id=2)))
    assert read(geosieve, "a.geojson", text, "id, n") == [{"id": "a", "n": 1}, {"id": 2, "n": None}]


def test_a_property_called_geom_gives_way_to_the_geometry(geosieve):
    text = json.dumps(collection(feature({"geom": "round"})))
    assert read(geosieve, "a.geojson", text) == [{"geom_1": "round", "geom": POINT}]


def test_a_pattern_that_mixes_features_and_plain_objects_warns(geosieve):
    geosieve.write("1.json", lines([feature({"n": 1})]))
    geosieve.write("2.json", lines([{"n": 2, "lon": 1, "lat": 2}]))
    assert "2.json does not" in geosieve.query("SELECT geom FROM '*.json'").stderr


def test_valid_geojson_of_the_conformance_suite_is_read(geosieve, data):
    for path in sorted((data / "conformance/geojson/good").glob("*.geojson")):
        given = json.loads(path.read_text())
        shapes = [item.get("geometry", item) for item in given.get("features", [given])]
        # One file is well formed, but has latitudes beyond the poles.
        status = int(path.name == "issue82.geojson")
        outcome = geosieve.query(f"SELECT geom FROM '{path}'", "--strict", status=status)
        kinds = [row["geom"] and row["geom"]["type"] for row in outcome.rows]
        assert status or kinds == [shape and shape["type"] for shape in shapes], path.name


def test_broken_shapes_of_the_conformance_suite_are_bad_values(geosieve, data):
    names = """bad-featurelist bad-polygonloop badcoord badcoordtype different-first-last false
        multipoint-multidimension multipoint-nondimension point-labeled-as-a-multipolygon
        point-string point-toofew short-line short-linearring short-multilinestring stringcoord"""
    for name in names.split():
        outcome = geosieve.query(
            f"SELECT geom FROM '{data}/conformance/geojson/bad/{name}.geojson'"
        )
        assert outcome.stats["bad_values"] == 1, name
        assert "is not a geometry: " in outcome.stderr


@pytest.mark.parametrize("way", SMALL_WAYS, ids=str)
def test_any_text_of_a_sequence_may_have_several_lines(geosieve, way):
    features = [feature({"n": n, "list": [n, {}]}) for n in range(6)]
    texts = [json.dumps(each, indent=n % 3 or None) for n, each in enumerate(features)]
    before = "".join(f"\x1e{text}\n" for text in texts[:5])
    geosieve.write("a.geojsons", f'{before}\x1e{{"type":\n\x1e{texts[5]}\n')
    outcome = drive(geosieve, "SELECT * FROM 'a.geojsons'", "--format", "geojsonl", way=way)
    assert outcome.rows == features
    assert outcome.stats["rejected"] == 1
    cut_line = before.count("\n") + 1
    assert f"a.geojsons:{cut_line}: the record is not JSON" in outcome.stderr


def test_geojson_outside_wgs84_comes_with_a_warning(geosieve):
    sql = "SELECT ST_Transform(ST_Transform(ST_Point(10, 60), 3857), {}) AS geom"
    stderr = geosieve.query(sql.format(25832), "--format", "geojson").stderr
    assert "geom is in EPSG:25832, but readers take GeoJSON to be in WGS84" in stderr
    assert not geosieve.query(sql.format(4326), "--format", "geojson").stderr
