"""The Python package, as its users call it."""

import ast
import datetime as dt
import importlib
import math
import os
import re
import shutil
import subprocess
import sys
import textwrap
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from python_package import lay_out

from engines.lagoa import ROOT
from servers.cluster import cluster

LARGE = "SELECT id FROM range(30000)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    lay_out(folder)
    return folder


@pytest.fixture(scope="module")
def api(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield importlib.import_module("lagoa")


@pytest.fixture
def db(api, tmp_path):
    with api.connect(tmp_path / "warehouse", threads=2, memory_limit="1GB") as connection:
        yield connection


@pytest.fixture
def program(site, checkout):
    """Runs Python in a process of its own, beside the examples, and gives its output."""

    def run(code, *flags):
        command = [sys.executable, *flags, "-c", textwrap.dedent(code)]
        environment = {**os.environ, "PYTHONPATH": str(site)}
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=checkout.folder, env=environment, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


VALUES = [
    (None, "void"),
    (True, "boolean"),
    (-(2**31), "int"),
    (2**31, "bigint"),
    (10**30, "decimal(31,0)"),
    (0.1, "double"),
    (-math.inf, "double"),
    ("it's \\ ? :a \0 é", "string"),
    (b"\0\xff", "binary"),
    (Decimal("-0.050"), "decimal(3,3)"),
    (Decimal("1E+3"), "decimal(4,0)"),
    (dt.date(1, 1, 1), "date"),
    (dt.time(23, 59, 59, 999999), "time(6)"),
    (dt.datetime(1969, 12, 31, 23, 59, 59, 1), "timestamp_ntz"),
    (dt.datetime(2024, 3, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=9))), "timestamp"),
    (dt.timedelta(days=-400, microseconds=1), "interval day to second"),
    (uuid.UUID(int=2**127 + 1), "uuid"),
    ([[1, None], [], None, [2**40]], "array<array<bigint>>"),
    ({"a": [dt.date(2024, 1, 1)], "b": None}, "map<string,array<date>>"),
]


@pytest.mark.parametrize(("value", "sql_type"), VALUES, ids=[sql_type for _, sql_type in VALUES])
def test_a_value_comes_back_as_it_went(db, value, sql_type):
    db.sql("SET TIME ZONE 'America/Lima'")
    result = db.sql("SELECT ?", [value])
    assert (result.description[0][1], result.fetchall()) == (sql_type, [(value,)])


def test_values_of_other_kinds(db):
    given = [
        np.int64(3),
        np.array([1.5]),
        np.datetime64("2024-01-01T00:00:01", "ns"),
        pd.NaT,
        pd.Timestamp(1001),
    ]
    expected = (3, [1.5], dt.datetime(2024, 1, 1, 0, 0, 1), None, dt.datetime(1970, 1, 1, 0, 0, 0, 1))
    assert db.sql("SELECT ?, ?, ?, ?, ?", given).fetchone() == expected
    sql = """SELECT named_struct('a', 1.5F, 'b', map(array(1), 2)), parse_json('{"x": [1]}'),
                    IF(false, struct(1), NULL)"""
    assert db.sql(sql).fetchone() == ({"a": 1.5, "b": [([1], 2)]}, {"x": [1]}, None)


FRAMES = {
    "pandas": lambda rows: (
        pd.DataFrame(rows).astype({"name": "category", "id": "uint8"}).iloc[[1, 0, 1, 0]].head(2)
    ),
    "pandas with an index": lambda rows: pd.DataFrame(rows).set_index("id"),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "a reader": lambda rows: pa.table(rows).to_reader(max_chunksize=1),
    "duckdb": lambda rows: duckdb.from_arrow(pa.table(rows)),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_is_a_merge_source(db, tmp_path, frame):
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
    db.sql("CREATE TABLE t (id INT, name STRING, at TIMESTAMP, gap STRING)")
    db.sql("INSERT INTO t (id, name) VALUES (1, 'one'), (2, 'two')")
    rows = {"id": [2, 3], "name": ["deux", None], "at": [noon, None], "gap": [None, None]}
    sql = """MERGE INTO t USING changes c ON t.id = c.id
             WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    assert db.sql(sql, changes=FRAMES[frame](rows)).written == (2, 1, 1, 0)
    assert db.merge("t", FRAMES[frame](rows), "id").written == (3, 0, 2, 0)
    assert db.append("t", FRAMES[frame](rows)).written.inserted == 2
    table = DeltaTable(tmp_path / "warehouse/local/default/t", version=3)
    stored = table.to_pyarrow_dataset().to_table().sort_by("id")
    assert stored.to_pydict() == {
        "id": [1, 2, 3],
        "name": ["one", "deux", None],
        "at": [None, noon, None],
        "gap": [None] * 3,
    }


def test_frames_of_other_types(db):
    nested = pl.DataFrame(
        {"empty": [[]], "s": [{"a": None, "b": [1]}], "c": pl.Series(["x"], dtype=pl.Categorical)}
    )
    assert db.sql("TABLE f", f=nested).fetchall() == [([], {"a": None, "b": [1]}, "x")]
    times = pd.DataFrame({"at": pd.to_datetime([1000, 1001], utc=True)})
    db.sql("CREATE TABLE t AS TABLE f", f=times.head(1))
    with pytest.raises(db.DataError):
        db.append("t", times)
    assert db.sql("SELECT unix_micros(at) FROM t").fetchall() == [(1,)]


def test_a_source_that_fails_commits_nothing(api, db):
    def batches():
        yield pa.record_batch({"id": [1]})
        raise ValueError("the feed broke")

    db.sql("CREATE TABLE t (id BIGINT)")
    with pytest.raises(api.Error, match="the feed broke"):
        db.append("t", pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches()))
    for wrong in [[1], pa.chunked_array([[1]])]:
        with pytest.raises(api.ProgrammingError, match="source"):
            db.append("t", wrong)
    assert db.append("t", db.sql(LARGE)).written == (1, 30000, 0, 0)


def test_a_result_becomes_any_frame(db):
    result = db.sql("SELECT id, string(id) AS s FROM range(30000) ORDER BY id")
    expected = {"id": list(range(30000)), "s": [str(n) for n in range(30000)]}
    assert result.to_arrow().to_pydict() == expected
    assert result.to_pandas().to_dict("list") == expected
    assert result.to_polars().to_dict(as_series=False) == expected
    assert result.fetchmany(2) == [(0, "0"), (1, "1")] and len(result.fetchall()) == 29998
    assert pa.table(db.sql("SELECT 1 AS a WHERE false")).schema == pa.schema({"a": pa.int32()})


def test_a_large_result_streams_once(api, db):
    endless = db.sql("SELECT id FROM range(1000000000000000)")
    assert "(the first 20 rows)" in repr(endless)
    assert next(iter(pa.RecordBatchReader.from_stream(endless))).num_rows > 0
    with pytest.raises(api.InterfaceError, match="run the statement again"):
        endless.fetchall()


def test_a_late_failure_is_never_an_end(api, tmp_path):
    db, sql = api.connect(tmp_path, threads=1), "SELECT 1 / (29999 - id) FROM range(30000)"
    with pytest.raises(api.DataError, match="DIVIDE_BY_ZERO"):
        db.sql(sql).to_arrow()
    with pytest.raises(pa.ArrowException, match="DIVIDE_BY_ZERO"):
        pa.table(db.sql(sql))
    with pytest.raises(api.DataError):
        db.script(f"{sql}; SELECT 1")
    result = db.sql(sql)
    with pytest.raises(api.DataError):
        result.fetchall()
    with pytest.raises(api.InterfaceError):
        result.fetchone()


def test_a_notebook_shows_text_as_text(db):
    result = db.sql("SELECT ? AS `<b>`, array(id) AS a, NULL AS n FROM range(25)", ["<script>\x1b&"])
    page = result._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert "<th>array&lt;bigint&gt;</th>" in page and r"<td>&lt;script&gt;\x1b&amp;</td>" in page
    assert page.count("<td>NULL</td>") == 20 and "the first 20 of 25 rows" in page
    assert repr(db.sql("SELECT 1 AS a, 'x' AS b")) == "a    b\nint  string\n1    x\n(1 row)"
    assert repr(db.sql("USE default")) == "(done)"


def test_a_cursor_follows_pep_249(api, db):
    assert (api.apilevel, api.threadsafety, api.paramstyle) == ("2.0", 2, "qmark")
    cursor = db.cursor()
    assert (cursor.description, cursor.rowcount, cursor.arraysize) == (None, -1, 1)
    cursor.execute("CREATE TABLE t (n DECIMAL(5, 2), s STRING, b BINARY, d DATE)")
    cursor.executemany(
        "INSERT INTO t VALUES (?, ?, ?, ?)",
        [(n, "a", api.Binary(b"x"), api.Date(2024, 1, n)) for n in (1, 2)],
    )
    assert cursor.rowcount == 2
    cursor.executemany("insert into t (s, n) values (:s, :n);", ({"n": n, "s": "b"} for n in (3, 4.5)))
    cursor.executemany("UPDATE t SET s = ? WHERE n < ?", [("c", 2), ("d", 4)])
    assert cursor.rowcount == 4
    assert db.sql("SELECT max(version) FROM (DESCRIBE HISTORY t)").fetchone() == (4,)

    cursor.execute("SELECT * FROM t ORDER BY n")
    assert cursor.description[0] == ("n", "decimal(5,2)", None, None, 5, 2, True)
    assert [column[1] for column in cursor.description] == [api.NUMBER, api.STRING, api.BINARY, api.DATETIME]
    assert cursor.description[0][1] not in (api.STRING, api.ROWID) and cursor.rowcount == -1
    assert cursor.fetchone() == (1, "d", b"x", dt.date(2024, 1, 1))
    cursor.arraysize = 2
    assert [row[0] for row in cursor.fetchmany()] == [2, 3]
    assert (list(cursor), cursor.fetchall(), cursor.fetchone()) == ([(4.5, "b", None, None)], [], None)
    with pytest.raises(api.ProgrammingError):
        cursor.execute("USE default").fetchone()
    with pytest.raises(api.ProgrammingError, match="row 2"):
        cursor.executemany("INSERT INTO t (n, s) VALUES (?, ?)", [(1, "a"), (2,), (3, "b", "c")])

    db.commit()
    with pytest.raises(api.NotSupportedError):
        db.rollback()
    db.close()
    for use in (db.cursor, db.commit, cursor.fetchall):
        with pytest.raises(db.InterfaceError):
            use()


def test_each_failure_has_its_exception(api, db, tmp_path):
    db.script("CREATE TABLE t (a INT NOT NULL); ALTER TABLE t ADD CONSTRAINT small CHECK (a < 9)")
    (tmp_path / "bad.parquet").write_text("this is no Parquet file")
    endless = []
    endless.append(endless)
    for sql, params, exception, kind in [
        ("SELECT FROM", None, api.ProgrammingError, "syntax"),
        ("SELECT ?, ?", [1], api.ProgrammingError, "syntax"),
        ("SELECT ?", "a", api.ProgrammingError, None),
        ("SELECT ?", [object()], api.ProgrammingError, None),
        ("SELECT ?", [endless], api.ProgrammingError, None),
        ("SELECT b FROM t", None, api.ProgrammingError, "invalid"),
        ("TABLE u", None, api.ProgrammingError, "not_found"),
        ("SELECT int(?)", ["x"], api.DataError, "invalid"),
        ("SELECT ?", [Decimal("NaN")], api.DataError, None),
        ("SELECT DATE '+10000-01-01'", None, api.DataError, None),
        ("INSERT INTO t VALUES (?)", [None], api.IntegrityError, "invalid"),
        ("INSERT INTO t VALUES (?)", [9], api.IntegrityError, "invalid"),
        ("BEGIN", None, api.NotSupportedError, "unsupported"),
        ("SELECT * FROM read_files(?)", [str(tmp_path / "bad.parquet")], api.OperationalError, "damaged"),
    ]:
        with pytest.raises(api.DatabaseError) as raised:
            db.sql(sql, params).fetchall()
        assert (type(raised.value), raised.value.kind) == (exception, kind), sql
    with pytest.raises(api.Error) as raised:
        db.sql("SELECT\n  :a")
    assert raised.value.position == (2, 3)


def test_connect_passes_its_settings_on(api, tmp_path):
    (tmp_path / "lagoa.toml").write_text(f"warehouse = '{tmp_path / 'elsewhere'}'")
    api.connect(config=tmp_path / "lagoa.toml").sql("CREATE TABLE t AS SELECT 1 AS a")
    assert api.connect(tmp_path / "elsewhere", read_only=True).sql("TABLE t").fetchall() == [(1,)]
    with pytest.raises(api.Error, match="read-only"):
        api.connect(tmp_path / "elsewhere", read_only=True).sql("DELETE FROM t")
    with pytest.raises(api.Error, match="confined"):
        api.connect(tmp_path / "elsewhere", confined=True).sql(
            "FROM read_files(?)", [str(ROOT / "examples/orders.csv")]
        )
    with pytest.raises(api.Error, match="colour"):
        api.connect(tmp_path, storage={"s3": {"colour": True}})
    with pytest.raises(api.Error, match="such as 2GB"):
        api.connect(tmp_path, memory_limit="much")
    with pytest.raises(api.Error, match="above 0"):
        api.connect(tmp_path, threads=0)


def test_threads_share_a_connection(db):
    db.sql("CREATE TABLE t AS SELECT 0 AS n")
    with ThreadPoolExecutor(4) as threads:
        versions = threads.map(lambda _: db.sql("UPDATE t SET n = n + 1").written.version, range(8))
    assert (sorted(versions), db.sql("TABLE t").fetchall()) == (list(range(1, 9)), [(8,)])


def test_ctrl_c_cancels_a_write_and_keeps_the_connection(program):
    # The signal comes from a Python thread once a file is being written, so the GIL must be free too.
    output = program("""
        import glob, os, signal, threading, lagoa
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = lagoa.connect(threads=1)
        db.sql("CREATE TABLE t (id BIGINT) TBLPROPERTIES ('delta.targetFileSize' = '65536')")
        files = lambda: glob.glob("warehouse/**/*.parquet", recursive=True)
        def press():
            while not files():
                os.sched_yield()
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=press).start()
        try:
            db.sql("INSERT INTO t SELECT xxhash64(id) FROM range(1000000000000000)")
        except KeyboardInterrupt as interrupt:
            print(interrupt.committed, interrupt.__notes__, db.sql("TABLE t").fetchall())
    """)
    assert output == "False ['lagoa: the statement was cancelled, and made no new version'] []\n"


def test_a_forked_child_needs_its_own_connection(program):
    output = program("""
        import os, lagoa
        db = lagoa.connect()
        db.sql("CREATE TABLE t AS SELECT 1 AS a")
        if os.fork() == 0:
            try:
                db.sql("TABLE t")
            except lagoa.InterfaceError as error:
                print(error)
            db = lagoa.connect()
            db.sql("INSERT INTO t VALUES (2)")
        else:
            print(os.wait()[1], db.sql("SELECT sum(a) FROM t").fetchall())
    """)
    assert (
        output == "the connection was opened before a fork: call lagoa.connect() in this process\n0 [(3,)]\n"
    )


def test_it_needs_no_other_package_and_no_deep_stack(program):
    code = """
        import threading, lagoa
        threading.stack_size(256 << 10)
        deep = "SELECT " + "abs(" * 150 + "?" + ")" * 150
        threading.Thread(target=lambda: print(lagoa.connect().sql(deep, [-1]).fetchall())).start()
    """
    assert program(code, "-S") == "[(1,)]\n"


def test_the_stubs_name_all_that_the_native_module_has(api, site):
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = ast.parse((site / "lagoa/_lagoa.pyi").read_text()).body
    assert public(getattr(stub, "name", "_") for stub in stubs) == public(dir(api._lagoa))
    for stub in (stub for stub in stubs if isinstance(stub, ast.ClassDef)):
        assert public(method.name for method in stub.body) == public(dir(getattr(api._lagoa, stub.name)))
    assert (site / "lagoa/py.typed").exists()


def test_the_python_of_the_manual_runs(program, tmp_path):
    pages = [page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]]
    scripts = [
        "".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)) for page in pages
    ]
    scripts = [script for script in scripts if "import lagoa" in script]
    assert scripts
    for script in scripts:
        program(script)
        shutil.rmtree(tmp_path / "warehouse")


def test_a_connection_runs_on_its_cluster(api, tmp_path):
    with cluster(threads=[1], env={"LAGOA_CLUSTER_TOKEN": "open-sesame"}) as servers:
        with api.connect(tmp_path, cluster=servers.address, cluster_token="open-sesame") as db:
            frame = pa.table({"id": [1, 2, 4]})
            assert db.sql("SELECT sum(id) + ? FROM frame", [10], frame=frame).fetchall() == [(17,)]
            assert servers.executors[0].address in str(
                db.sql("EXPLAIN ANALYZE SELECT * FROM range(3)").fetchall()
            )
        with pytest.raises(api.Error, match="another token"):
            api.connect(tmp_path, cluster=servers.address, cluster_token="other").sql("SELECT 1").fetchall()
