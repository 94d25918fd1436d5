"""Text from the input is not run by a spreadsheet, a terminal or a database."""

# ruff: noqa: F401, F811 (fixtures are imported, and then named as parameters)
import csv
import io
import json
import socket

import pytest

from databases import column, db, postgres, postgres_server, sink, sqlite
from manual import on_a_terminal

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", '=T("a,b")', "\uff1d1", "'=1", "''-x"]
FORMULAS += [f"{unseen}=1" for unseen in ["\n", "\n\t ", "\v\f", "\x01", *"\xa0\u3000\ufeff\u2028"]]
FORMULAS += ["\n@A1", "\u200b-A1", "'\n'+A1"]
HARMLESS = ["-5", "+1.5e3", "-", "a=b", "'quoted'", "1-2", "é", "\n-5", "\xa0", "é=1"]
HOSTILE = "\x1b]0;x\x07\x9b2J\x7f\u202e\r"
SHOWN = r"\x1b]0;x\x07\x9b2J\x7f\u202e"


def write_texts(geosieve, texts, name="=v"):
    lines = [json.dumps({name: text, "n": -1.5}, ensure_ascii=False) + "\n" for text in texts]
    geosieve.write("in.ndjson", "".join(lines))


def parse(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@pytest.mark.parametrize(("form", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_a_formula_gets_an_apostrophe_and_a_number_does_not(geosieve, form, delimiter):
    write_texts(geosieve, FORMULAS + HARMLESS)
    lines = parse(geosieve.query("SELECT * FROM 'in.ndjson'", "--format", form).stdout, delimiter)
    texts = ["'" + text for text in FORMULAS] + HARMLESS
    assert lines == [["'=v", "n"], *([text, "-1.5"] for text in texts)]


@pytest.mark.parametrize("form", ["csv", "tsv"])
@pytest.mark.parametrize("other", ",;\t")
def test_a_formula_behind_any_delimiter_is_in_quotes(geosieve, form, other):
    texts = [f"a{other}{formula}" for formula in ["=1", " =1", "\xa0@A1", "+A1", "-A1", "\uff1d1"]]
    write_texts(geosieve, texts, name="v")
    output = geosieve.query("SELECT v FROM 'in.ndjson'", "--format", form).stdout
    assert parse(output, other) == [["v"], *([text] for text in texts)]


def test_negative_numbers_behind_a_delimiter_need_no_quotes(geosieve):
    line, texts = "LINESTRING (-73 40, -74.5 41, -75 -42)", ["1;-2;-3e-7 4", "a,-1+f(2)", "a,-e1"]
    write_texts(geosieve, texts, name="v")
    sql = f"SELECT ST_GeomFromText('{line}') AS shape, [1, -2] AS list, v FROM 'in.ndjson'"
    assert geosieve.query(sql, "--format", "tsv").stdout.splitlines()[1:] == [
        f"{line}\t[1,-2]\t{text}" for text in [texts[0], f'"{texts[1]}"', f'"{texts[2]}"']
    ]


def test_the_apostrophe_comes_off_when_the_file_is_read(geosieve):
    write_texts(geosieve, FORMULAS)
    geosieve.query("SELECT * FROM 'in.ndjson'", "-o", "out.csv")
    assert [row["=v"] for row in geosieve.rows("SELECT * FROM 'out.csv'")] == FORMULAS
    rows = geosieve.rows("SELECT * FROM 'out.csv' WITH (raw = true)")
    assert [row["'=v"] for row in rows] == ["'" + text for text in FORMULAS]


def test_a_program_can_have_the_raw_text(geosieve):
    write_texts(geosieve, FORMULAS)
    wanted = [["=v", "n"], *([text, "-1.5"] for text in FORMULAS)]
    stream = "CREATE STREAM s AS SELECT * FROM 'in.ndjson';"
    geosieve.query(f"{stream} CREATE SINK k FROM s TO 'out.csv' WITH (raw = true)")
    assert parse((geosieve.folder / "out.csv").read_text()) == wanted
    assert (
        parse(geosieve.query("SELECT * FROM 'in.ndjson'", "--format=csv", "--raw").stdout) == wanted
    )


@pytest.mark.parametrize(("option", "wanted"), [("", "=1"), (", raw = false", "'=1")])
def test_messages_are_raw_unless_asked(geosieve, option, wanted):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(60)
        url = f"udp://127.0.0.1:{listener.getsockname()[1]}"
        sql = f"CREATE SINK k FROM (SELECT '=1' AS v) TO '{url}' WITH (format = 'csv'{option})"
        geosieve.query(sql)
        assert listener.recv(100).decode().split()[-1] == wanted


def test_a_late_code_among_numbers_stays_text_in_sqlite(geosieve, sqlite):
    geosieve.query(sink(sqlite, "SELECT zip FROM '-'"), stdin="n,zip\n1,10001\n2,07030\n")
    assert column(sqlite, "SELECT zip FROM t ORDER BY rowid") == [10001, "07030"]


def test_a_code_that_a_column_makes_a_number_gets_a_warning(geosieve, db):
    write_texts(geosieve, ["12", "007"], name="v")
    db.run("CREATE TABLE t (v numeric)")
    stderr = geosieve.query(sink(db, "SELECT v FROM 'in.ndjson'")).stderr
    assert stderr.count("becomes a number") == 1 and 'in.ndjson:2: "007"' in stderr
    assert geosieve.query(sink(db, "SELECT v FROM 'in.ndjson'", table="fresh")).stderr == ""
    assert column(db, "SELECT v FROM fresh ORDER BY v") == ["007", "12"]


def test_text_is_not_cut_off_at_a_nul(geosieve, db):
    write_texts(geosieve, ["a", "b\0c"], name="v")
    outcome = geosieve.query(sink(db, "SELECT v FROM 'in.ndjson'"))
    kept = ["a", "b\0c"] if db.name == "sqlite" else ["a"]
    assert column(db, "SELECT v FROM t ORDER BY v") == kept
    assert outcome.stats["rejected"] == 2 - len(kept)


def is_printable(text):
    return text.replace("\n", "").isprintable()


def test_a_table_shows_escapes(geosieve):
    write_texts(geosieve, [HOSTILE], name=HOSTILE)
    stdout = geosieve.query("SELECT * FROM 'in.ndjson'", "--format", "table").stdout
    assert is_printable(stdout) and stdout.count(SHOWN) == 2


@pytest.mark.parametrize("form", ["csv", "ndjson", "geojson", "msgpack"])
def test_no_format_drives_a_terminal(geosieve, form):
    write_texts(geosieve, [HOSTILE + "é"], name="v")
    words = [geosieve.path, "query", "SELECT * FROM 'in.ndjson';" * 2, "--format", form]
    status, shown, _ = on_a_terminal(words, geosieve.folder, None)
    assert status == 0 and is_printable(shown) and shown.count("é") == 2


def test_names_from_files_are_shown_with_escapes(geosieve):
    geosieve.write(f"{HOSTILE}.csv", f'"a{HOSTILE}lon","a{HOSTILE}lat"\n1,2\n3\n')
    for words in (["describe", "*.csv"], ["explain", "SELECT geom FROM '*.csv'"]):
        outcome = geosieve.run(*words)
        assert is_printable(outcome.stdout + outcome.stderr) and SHOWN in outcome.stdout
    stderr = geosieve.query("SELECT geom FROM '*.csv'").stderr
    assert is_printable(stderr) and stderr.count(SHOWN) >= 3
