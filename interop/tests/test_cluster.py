"""Statements on real executors, on tables large enough for many tasks. DuckDB gives the answers."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pytest
from checks import Twin, assert_all_read
from clusters import MERGE, MERGED, ROWS, SOURCE, create, on
from test_random_queries import Generator

from engines import duck
from engines.lagoa import Lagoa
from engines.readers import Read, rows
from engines.sql import by_path, literal
from servers.cluster import Cluster, cluster
from servers.s3 import S3


@pytest.fixture(scope="module")
def pair() -> Iterator[Cluster]:
    with cluster(threads=(2, 1)) as started:
        yield started


def bag(table: pa.Table) -> Counter:
    return Counter(zip(*(column.to_pylist() for column in table.columns), strict=True))


def workers(plan: str) -> set[str]:
    return set(", ".join(re.findall(r"executors: \[(.*?)]", plan)).split(", "))


def analyzed(lagoa: Lagoa, statement: str) -> str:
    return "\n".join(lagoa.query(f"EXPLAIN ANALYZE {statement}")["plan"].to_pylist())


QUERIES = [
    "SELECT k, count(*), count(DISTINCT id % 7), sum(id), max(note) FROM t GROUP BY k",
    "SELECT id FROM t ORDER BY note DESC LIMIT 5 OFFSET 3",
    "SELECT count(*) FROM (SELECT id FROM t LIMIT 12345)",
    """SELECT id FROM t
       WHERE id > (SELECT max(id) - 3 FROM t WHERE id < (SELECT max(id) / 2 FROM s)) AND id % 9973 = 0""",
    "SELECT count(*), sum(id) FROM (SELECT id FROM t UNION SELECT id FROM s)",
    "SELECT count(*), sum(id) FROM (SELECT id % 1000 AS id FROM t EXCEPT ALL SELECT id FROM s)",
    "SELECT count(*) FROM s WHERE id NOT IN (SELECT id FROM t)",
    "SELECT count(*) FROM t WHERE id NOT IN (SELECT nullif(id, 0) FROM s)",
    "SELECT count(*) FROM s WHERE id % 2 = 0 OR EXISTS (SELECT 1 FROM t WHERE t.id = s.id)",
    # The table of the outer join is guessed to be large. One turns out small, and one does not.
    *(
        f"""SELECT count(*), sum(a.id) FROM (SELECT x.id FROM t x JOIN t y USING (id) WHERE {test}) a
            JOIN (SELECT id FROM t UNION ALL SELECT id FROM s) b USING (id)"""
        for test in ("x.id % 1000 IN (y.k, y.k + 4, y.k + 8, 7, 8, 9, 10, 11, 12, 13)", "true")
    ),
    """WITH RECURSIVE r(n) AS (SELECT 1::BIGINT UNION ALL
         SELECT n * 50 + coalesce(k, 0) FROM r LEFT JOIN t ON n = id WHERE n < 1000000) SELECT n FROM r""",
    "SELECT sum((SELECT count(*) FROM t WHERE t.id = s.id AND t.k = s.k)) FROM s",
    "SELECT count(*), count(t.id) FROM (SELECT * FROM s WHERE id % 50000 = 0) s LEFT JOIN t ON t.id > s.id",
    "WITH w AS (SELECT k, sum(id) AS n FROM t GROUP BY k) SELECT a.k, b.k FROM w a JOIN w b ON a.n < b.n",
    """SELECT sum(f), sum(l), sum(n) FROM (
         SELECT sum(id) FILTER (WHERE id % 5 = 0) OVER (PARTITION BY k ORDER BY id ROWS 3 PRECEDING) AS f,
                lag(id, 2) OVER (PARTITION BY k ORDER BY id DESC) AS l,
                lead(id, 3) OVER (PARTITION BY k ORDER BY id) AS n FROM t)""",
    *(
        f"SELECT count(*), sum(a.id), sum(b.id) FROM {a} a {kind} JOIN {b} b ON a.id = b.id AND a.k <> 1"
        for kind in ("INNER", "LEFT", "RIGHT", "FULL")
        for a, b in ("ts", "st", "tt")
    ),
    *(
        f"SELECT count(*), sum(a.id) FROM {a} a {kind} JOIN {b} b ON a.id = b.id"
        for kind in ("SEMI", "ANTI")
        for a, b in ("ts", "st")
    ),
]


def test_queries_give_duckdbs_rows(lagoa: Lagoa, pair: Cluster) -> None:
    create(lagoa, "delta")
    lagoa, db = on(pair, lagoa), duck.connect()
    db.execute(f"CREATE TABLE t AS {ROWS}; CREATE TABLE s AS {SOURCE}")
    for query, result in zip(QUERIES, lagoa.results(";".join(QUERIES)), strict=True):
        assert bag(result) == Counter(db.execute(query).fetchall()), query


def test_random_queries_give_the_rows_of_one_machine(lagoa: Lagoa, pair: Cluster) -> None:
    generator = Generator(11)
    lagoa.execute(generator.tables())
    queries = [generator.query([], generator.pick([1, 2])) for _ in range(20)]
    local, remote = (each.results(";".join(queries)) for each in (lagoa, on(pair, lagoa)))
    for query, ours, theirs in zip(queries, local, remote, strict=True):
        assert bag(ours) == bag(theirs), query


@pytest.mark.parametrize("table_format", ["delta", "iceberg", "hudi"])
def test_both_executors_take_part_in_every_write(
    lagoa: Lagoa, pair: Cluster, table_format: str, masks: bool
) -> None:
    lagoa, twin = on(pair, lagoa), Twin()
    create(lagoa, table_format, masks=masks)
    twin.execute(f"CREATE TABLE t AS {ROWS}; CREATE TABLE s AS {SOURCE}")
    for write in [
        MERGE,
        "UPDATE t SET note = upper(note) WHERE id % 11 = 3",
        "DELETE FROM t WHERE id % 13 = 5",
        "INSERT INTO t SELECT -1 - id, k, note FROM t WHERE id % 3 = 0",
    ]:
        assert workers(analyzed(lagoa, write)) == {each.address for each in pair.executors}, write
        twin.execute(write.replace(" SET *", "").replace("INSERT *", "INSERT"))
    expected = twin.rows()
    assert rows(lagoa.query("SELECT id, k, note FROM t")) == expected
    lagoa.execute("OPTIMIZE t")
    if table_format == "hudi":
        assert rows(Lagoa(lagoa.folder).query("SELECT id, k, note FROM t")) == expected
    else:
        assert_all_read(lagoa, Read(table_format, lagoa.table("t")), expected, but=["pyiceberg"])


def bytes_written(servers: Cluster) -> list[int]:
    counts = (Path(f"/proc/{each.process.pid}/io").read_text() for each in servers.executors)
    return [int(re.search(r"wchar: (\d+)", text)[1]) for text in counts]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_both_executors_write_the_files_of_a_load_and_of_a_compaction(lagoa: Lagoa, pair: Cluster) -> None:
    lagoa, landing = on(pair, lagoa), lagoa.folder / "landing"
    landing.mkdir()
    for file in range(3):
        duck.connect().execute(f"COPY ({ROWS}) TO {literal(landing / f'{file}.parquet')}")
    lagoa.execute("CREATE TABLE t (id BIGINT, k BIGINT, note STRING) PARTITIONED BY (k)")
    for statement in [f"COPY INTO t FROM {literal(landing)} FILEFORMAT = PARQUET", "OPTIMIZE t"]:
        before = bytes_written(pair)
        lagoa.execute(statement)
        assert all(now - then > 1 << 20 for now, then in zip(bytes_written(pair), before, strict=True))
    assert lagoa.texts("SELECT count(*), count(DISTINCT note) FROM t") == [("360000", "120000")]


def test_tasks_draw_identities_and_random_values_apart(lagoa: Lagoa, pair: Cluster) -> None:
    lagoa = on(pair, lagoa)
    create(lagoa, "delta")
    lagoa.execute("CREATE TABLE n (serial BIGINT GENERATED ALWAYS AS IDENTITY, u STRING, r DOUBLE, m BIGINT)")
    insert = "INSERT INTO n (u, r, m) SELECT uuid(), rand(), monotonically_increasing_id() FROM t"
    assert len(workers(analyzed(lagoa, insert))) == 2
    distinct = "SELECT count(*), count(DISTINCT serial), count(DISTINCT u), count(DISTINCT r) FROM n"
    assert lagoa.texts("SELECT count(DISTINCT m) FROM n") == [("120000",)]
    assert lagoa.texts(f"{insert}; {distinct}") == [("240000",) * 4]


def test_a_load_sets_the_bad_records_of_every_task_aside(lagoa: Lagoa, pair: Cluster) -> None:
    lagoa, landing = on(pair, lagoa), lagoa.folder / "landing"
    landing.mkdir()
    for file in range(3):
        lines = (f"{'bad' if n == 7 else file * 20000 + n},{'x' * 60}\n" for n in range(20000))
        (landing / f"{file}.csv").write_text("id,note\n" + "".join(lines))
    load = f"COPY INTO t FROM {literal(landing)} FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
    lagoa.execute("CREATE TABLE t (id BIGINT, note STRING)")
    assert "bad" in lagoa.error(load)
    lagoa.execute(f"{load} COPY_OPTIONS ('quarantine' = 'q')")
    total = sum(range(60000)) - 7 - 20007 - 40007
    counts = "SELECT count(*), sum(id), (SELECT count(*) FROM q) FROM t"
    assert lagoa.texts(f"{load}; {counts}") == [("59997", str(total), "3")]


def test_a_task_that_fails_commits_nothing(lagoa: Lagoa, pair: Cluster) -> None:
    lagoa = on(pair, lagoa)
    create(lagoa, "iceberg")
    assert "DIVIDE_BY_ZERO" in lagoa.error("UPDATE t SET note = string(1 / (id - 119999))")
    assert "multiple source rows" in lagoa.error(
        MERGE.replace("USING s", "USING (TABLE s UNION ALL TABLE s) s")
    )
    assert lagoa.texts("SELECT count(*) FROM t.snapshots") == [("1",)]


@pytest.mark.server
def test_executors_reach_s3_with_the_clients_keys_and_show_them_nowhere(
    lagoa: Lagoa, s3: S3, table_format: str
) -> None:
    keys = s3.limited(["s3:*"], ["*"])
    url = f"s3://{s3.bucket()}/t"
    table = by_path(table_format, url)
    with cluster(env={"AWS_EC2_METADATA_DISABLED": "true"}) as servers:
        lagoa = on(servers, Lagoa(lagoa.folder, keys.environment))
        lagoa.execute(f"CREATE TABLE {table} USING {table_format} AS {ROWS}; CREATE TABLE s AS {SOURCE}")
        done = lagoa.run("-c", f"EXPLAIN ANALYZE {MERGE.replace('INTO t', f'INTO {table} t')}")
        assert done.returncode == 0 and b"Stage" in done.stdout
        assert lagoa.texts(f"SELECT count(*), count_if(note = 'new') FROM {table}") == MERGED
        for key in s3.keys(url.split("/")[2]):
            if key.endswith(".parquet"):
                s3.request("DELETE", f"{url.split('/')[2]}/{key}")
        shown = (done.stdout + done.stderr).decode() + lagoa.error(f"SELECT max(note) FROM {table}")
        shown += "".join(server.log for server in [servers.scheduler, *servers.executors])
    assert not any(secret in shown for secret in (keys.secret, keys.token))
