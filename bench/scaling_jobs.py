"""Jobs that grow in one dimension. Each writes its input for a size, and knows its answer."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

ROWS = 20_000  # where the SQL grows, and the input stays as it is
WIDE_ROWS = 200
EPOCH_S = 1_700_000_000


@dataclass(frozen=True)
class Job:
    sql: str  # with paths relative to the folder; it gives one row, whose `n` is the answer
    answer: float


@dataclass(frozen=True)
class Dimension:
    name: str
    usual: int
    prepare: Callable[[Path, int], Job]


DIMENSIONS: list[Dimension] = []
Prepare = Callable[[Path, int], Job]


def dimension(name: str, usual: int) -> Callable[[Prepare], Prepare]:
    def add(prepare: Prepare) -> Prepare:
        DIMENSIONS.append(Dimension(name, usual, prepare))
        return prepare

    return add


def write(path: Path, *parts: Iterable[str]) -> None:
    with path.open("w") as file:
        for lines in parts:
            file.writelines(line + "\n" for line in lines)


def listed(pattern: str, count: int, separator: str = ", ") -> str:
    return separator.join(pattern.format(i=i, next=i + 1) for i in range(count))


def numbers(folder: Path, rows: int = ROWS) -> None:
    write(folder / "in.csv", ["x"], map(str, range(rows)))


def moves(folder: Path, keys: int, rounds: int) -> None:
    """Each key reports once a round: inside the unit square at first, then in turns outside."""
    lines = (f"{EPOCH_S + r},k{k},{0.5 + r % 2},0.5" for r in range(rounds) for k in range(keys))
    write(folder / "in.csv", ["time,key,lon,lat"], lines)


def feature(ring: list[tuple[float, float]], number: int = 0) -> str:
    shape = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return json.dumps({"type": "Feature", "properties": {"id": number}, "geometry": shape})


def square(x: float, y: float, side: float) -> list[tuple[float, float]]:
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def copied(query: str) -> str:
    """Writes every column, and counts the rows."""
    return f"""CREATE STREAM s AS {query}; CREATE SINK o FROM s TO '/dev/null';
        SELECT count(*) AS n FROM s"""


def wide(folder: Path, size: int) -> None:
    write(folder / "in.csv", [listed("c{i}", size, ",")], [listed("{i}", size, ",")] * WIDE_ROWS)


@dimension("Columns of CSV", 1600)
def columns(folder: Path, size: int) -> Job:
    wide(folder, size)
    return Job(copied("SELECT * FROM 'in.csv'"), WIDE_ROWS)


@dimension("Columns of a table", 1600)
def table_columns(folder: Path, size: int) -> Job:
    wide(folder, size)
    join = "SELECT t.* FROM (SELECT 0 AS x) s JOIN 'in.csv' t ON t.c0 = s.x"
    return Job(copied(join), WIDE_ROWS)


@dimension("Keys in a message", 5000)
def keys(folder: Path, size: int) -> Job:
    write(folder / "in.ndjson", ["{" + listed('"k{i}":{i}', size, ",") + "}"] * 50)
    return Job(copied(f"SELECT *, k{size - 1} + 1 AS last FROM 'in.ndjson'"), 50)


@dimension("Bytes in a record of CSV", 2_000_000)
def csv_bytes(folder: Path, size: int) -> Job:
    write(folder / "in.csv", ["id,note"], [f'1,"{"a line," * (size // 7)}"'] * 2)
    return Job("SELECT max(length(note)) AS n FROM 'in.csv'", size // 7 * 7)


@dimension("Bytes in a record of JSON", 2_000_000)
def json_bytes(folder: Path, size: int) -> Job:
    write(folder / "in.ndjson", ['{"list":[' + "1," * (size // 2) + "2]}"] * 2)
    return Job(f"SELECT sum(list[{size // 2 + 1}]) AS n FROM 'in.ndjson'", 4)


@dimension("Levels of nesting", 25)
def nesting(folder: Path, size: int) -> Job:
    write(folder / "in.ndjson", ['{"a":' * size + "1" + "}" * size] * 5000)
    return Job(copied("SELECT a.a.a FROM 'in.ndjson'"), 5000)


@dimension("Steps of a path", 25)
def path_steps(folder: Path, size: int) -> Job:
    level = '{"note":"' + "x" * 100 + '","a":'
    write(folder / "in.ndjson", [level * size + "1" + "}" * size] * 2000)
    return Job(f"SELECT sum({listed('a', size, '.')}) AS n FROM 'in.ndjson'", 2000)


@dimension("Vertices of a polygon", 20_000)
def vertices(folder: Path, size: int) -> Job:
    turns = (2 * math.pi * i / size for i in range(size))
    write(folder / "t.geojson", [feature([(math.cos(turn), math.sin(turn)) for turn in turns])])
    moves(folder, 1000, 2)
    join = "'in.csv' s JOIN 't.geojson' t ON ST_Intersects(t.geom, s.geom)"
    return Job(f"SELECT count(*) AS n FROM {join}", 1000)


@dimension("Vertices of two lines side by side, 40 km apart", 4000)
def side_by_side(folder: Path, size: int) -> Job:
    """The answer is the length of the meridian from 45 to 45.36 degrees north."""
    lines = (",".join(f"{i / size} {lat}" for i in range(size)) for lat in (45, 45.36))
    write(folder / "in.csv", ["a,b", ",".join(f'"LINESTRING ({line})"' for line in lines)])
    return Job("SELECT round(ST_Distance(a, b)) AS n FROM 'in.csv'", 40_009)


@dimension("Vertices of a zigzag that is simplified", 20_000)
def zigzag(folder: Path, size: int) -> Job:
    line = ",".join(f"{i / 10_000} {i % 2 / 100}" for i in range(size))
    write(folder / "in.csv", ["a", f'"LINESTRING ({line})"'])
    return Job("SELECT ST_NPoints(ST_Simplify(a, 5)) AS n FROM 'in.csv'", size)


@dimension("Polygons of a table", 4000)
def polygons(folder: Path, size: int) -> Job:
    corners = [(i % 200 / 100, i // 200 / 100) for i in range(size)]
    write(folder / "t.ndjson", (feature(square(x, y, 0.01)) for x, y in corners))
    write(folder / "in.csv", ["lon,lat"], (f"{x + 0.005},{y + 0.005}" for x, y in corners))
    join = "'in.csv' s JOIN 't.ndjson' t ON ST_Intersects(t.geom, s.geom)"
    return Job(f"SELECT count(*) AS n FROM {join}", size)


@dimension("Terms joined by OR", 400)
def alternatives(folder: Path, size: int) -> Job:
    numbers(folder)
    return Job(f"SELECT count(*) AS n FROM 'in.csv' WHERE {listed('x = {i}', size, ' OR ')}", size)


@dimension("Branches of CASE", 400)
def branches(folder: Path, size: int) -> Job:
    numbers(folder)
    case = f"CASE {listed('WHEN x = {i} THEN 1', size, ' ')} END"
    return Job(f"SELECT sum({case}) AS n FROM 'in.csv'", size)


@dimension("Terms of a sum", 90)
def terms(folder: Path, size: int) -> Job:
    numbers(folder)
    return Job(f"SELECT max({listed('x', size, ' + ')}) AS n FROM 'in.csv'", size * (ROWS - 1))


@dimension("Items of an IN list", 20_000)
def in_list(folder: Path, size: int) -> Job:
    numbers(folder, 2 * size)
    return Job(f"SELECT count(*) AS n FROM 'in.csv' WHERE x IN ({listed('{i}', size)})", size)


@dimension("Items of a select list", 400)
def select_list(folder: Path, size: int) -> Job:
    numbers(folder, WIDE_ROWS)
    return Job(copied(f"SELECT {listed('x + {i} AS c{i}', size)} FROM 'in.csv'"), WIDE_ROWS)


@dimension("Aggregates of a query", 400)
def aggregates(folder: Path, size: int) -> Job:
    numbers(folder, WIDE_ROWS)
    query = f"SELECT x, {listed('sum(x + {i}) AS c{i}', size)} FROM 'in.csv' GROUP BY x"
    return Job(copied(query), WIDE_ROWS)


def few_wide(folder: Path, size: int) -> None:
    """So few rows that most of the time goes to planning."""
    write(folder / "in.csv", [listed("c{i}", size, ",")], [listed("{i}", size, ",")] * 2)


@dimension("Names in EXCLUDE", 400)
def excluded(folder: Path, size: int) -> Job:
    few_wide(folder, 2 * size)
    names = ", ".join(f"c{2 * i}" for i in range(size))
    return Job(copied(f"SELECT * EXCLUDE ({names}) FROM 'in.csv'"), 2)


@dimension("Keys of ORDER BY", 400)
def sort_keys(folder: Path, size: int) -> Job:
    few_wide(folder, size)
    items = listed("c{i} + 1 AS k{i}", size)
    return Job(copied(f"SELECT {items} FROM 'in.csv' ORDER BY {listed('k{i}', size)}"), 2)


@dimension("Keys of GROUP BY", 400)
def group_keys(folder: Path, size: int) -> Job:
    few_wide(folder, size)
    items = listed("c{i} + 1 AS k{i}", size)
    return Job(copied(f"SELECT {items} FROM 'in.csv' GROUP BY {listed('k{i}', size)}"), 1)


@dimension("Statements of a script", 400)
def statements(folder: Path, size: int) -> Job:
    numbers(folder, 2)
    streams = listed("CREATE STREAM s{i} AS SELECT x + {i} AS x FROM s;", size, " ")
    return Job(
        f"CREATE SOURCE s FROM 'in.csv'; {streams} SELECT max(x) AS n FROM s{size - 1}", size
    )


@dimension("Branches of a union", 200)
def union(folder: Path, size: int) -> Job:
    numbers(folder, 1000)
    merged = listed("SELECT x + {i} AS x FROM s", size, " UNION ALL ")
    sql = f"CREATE SOURCE s FROM 'in.csv'; SELECT count(x) AS n FROM ({merged})"
    return Job(sql, 1000 * size)


@dimension("Branches of a union that each aggregate", 200)
def union_of_sums(folder: Path, size: int) -> Job:
    numbers(folder, 1000)
    merged = listed("SELECT min(x + {i}) AS x FROM s", size, " UNION ALL ")
    return Job(f"CREATE SOURCE s FROM 'in.csv'; SELECT max(x) AS n FROM ({merged})", size - 1)


@dimension("Joins of a query", 6)
def joins(folder: Path, size: int) -> Job:
    numbers(folder)
    joined = listed("JOIN t t{i} ON t{i}.x = s.x", size, " ")
    return Job(f"CREATE TABLE t FROM 'in.csv'; SELECT count(*) AS n FROM 'in.csv' s {joined}", ROWS)


@dimension("Queries in a chain", 16)
def chain(folder: Path, size: int) -> Job:
    numbers(folder)
    steps = listed("q{next} AS (SELECT x + 1 AS x FROM q{i} WHERE x >= 0)", size)
    sql = f"WITH q0 AS (SELECT x FROM 'in.csv'), {steps} SELECT min(x) AS n FROM q{size}"
    return Job(sql, size)


@dimension("Files of a pattern", 500)
def files(folder: Path, size: int) -> Job:
    for i in range(size):
        write(folder / f"part-{i:05}.csv", ["time,x", f"{EPOCH_S + i},1"])
    windows = "'part-*.csv' WITH (lateness = '1 second') WINDOW TUMBLING (SIZE 1 SECOND)"
    return Job(f"SELECT count(*) AS n FROM (SELECT sum(x) FROM {windows})", size)


@dimension("Groups", 50_000)
def groups(folder: Path, size: int) -> Job:
    moves(folder, size, 1)
    return Job(copied("SELECT key, avg(lon) FROM 'in.csv' GROUP BY key"), size)


@dimension("Open windows, opened latest first", 10_000)
def windows(folder: Path, size: int) -> Job:
    write(folder / "in.csv", ["time"], (str(EPOCH_S - i) for i in range(size)))
    return Job(copied("SELECT count(*) FROM 'in.csv' WINDOW TUMBLING (SIZE 1 SECOND)"), size)


LIVE = "'in.csv' WITH (lateness = '1 second')"


@dimension("Open sessions", 20_000)
def sessions(folder: Path, size: int) -> Job:
    moves(folder, size, 2)
    return Job(copied(f"SELECT count(*) FROM {LIVE} WINDOW SESSION (1 HOUR) GROUP BY key"), size)


@dimension("Keys of a fold", 20_000)
def fold(folder: Path, size: int) -> Job:
    moves(folder, size, 2)
    query = f"SELECT lag(lon) OVER (PARTITION BY key TIMEOUT 1 HOUR) AS before FROM {LIVE}"
    return Job(f"SELECT count(before) AS n FROM ({query})", size)


@dimension("Objects of a geofence", 20_000)
def geofence(folder: Path, size: int) -> Job:
    moves(folder, size, 2)
    write(folder / "t.geojson", [feature(square(0, 0, 1))])
    return Job(f"SELECT count(*) AS n FROM geofence({LIVE}, 't.geojson', key => key)", 2 * size)


@dimension("Records that a join of streams holds", 10_000)
def stream_join(folder: Path, size: int) -> Job:
    moves(folder, size, 2)
    join = "s a JOIN s b WITHIN 1 HOUR ON a.key = b.key"
    return Job(f"CREATE SOURCE s FROM {LIVE}; SELECT count(*) AS n FROM {join}", 4 * size)


@dimension("Records within the radius of a stop, drifting", 2000)
def drift(folder: Path, size: int) -> Job:
    """It goes north at 100 m in `size` seconds, too fast for a stop, and then stays."""
    lats = (min(second, 10 * size) / size * 100 / 111_000 for second in range(12 * size + 1))
    lines = (f"{EPOCH_S + second},k,0,{lat:.10f}" for second, lat in enumerate(lats))
    write(folder / "in.csv", ["time,key,lon,lat"], lines)
    stops = f"stops({LIVE}, key, radius => 100, min_duration => '{2 * size} seconds')"
    return Job(f"SELECT count(*) AS n FROM {stops}", 1)


@dimension("Records within the radius of a stop, circling", 2000)
def circle(folder: Path, size: int) -> Job:
    """It goes round a circle of 100.01 m five times, and then stays at the middle."""
    turns = [math.pi * second / size for second in range(10 * size)]
    places = [(50.005 * math.cos(turn), 50.005 * math.sin(turn)) for turn in turns]
    lines = (
        f"{EPOCH_S + second},k,{1 + east / 111_319.491:.12f},{north / 110_574.276:.12f}"
        for second, (east, north) in enumerate(places + [(0, 0)] * 2 * size)
    )
    write(folder / "in.csv", ["time,key,lon,lat"], lines)
    stops = f"stops({LIVE}, key, radius => 100, min_duration => '{2 * size} seconds')"
    return Job(f"SELECT count(*) AS n FROM {stops}", 1)


@dimension("Rejected records", 30_000)
def rejections(folder: Path, size: int) -> Job:
    write(folder / "in.csv", ["x,y"], ["1,2\n3,4\n5"] * size)
    return Job("SELECT count(*) AS n FROM 'in.csv' WITH (dead_letter = 'bad.csv')", 2 * size)
