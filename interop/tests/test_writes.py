"""After each kind of write, every engine reads the rows that a plain DuckDB table has."""

import json
from datetime import date
from itertools import pairwise

import integers
import pyarrow.parquet as pq
import pytest
from checks import Twin, assert_all_read
from deltalake import DeltaTable

from engines.lagoa import Lagoa
from engines.readers import Read
from engines.sql import using


def sales(first: int, end: int, extra: str = "") -> str:
    """A query that Lagoa and DuckDB read alike."""
    return f"""
        SELECT id, CASE id % 4 WHEN 0 THEN 'north' WHEN 1 THEN 'south east' WHEN 2 THEN 'west' END AS region,
               CAST(id * 1.25 AS DECIMAL(10,2)) AS amount, 'open' AS status,
               DATE '1969-12-30' + CAST(id % 3 AS INT) AS sold {extra}
        FROM range({first}, {end}) AS r(id)"""


CHANGES = [
    f"INSERT INTO t {sales(300, 400)}",
    "UPDATE t SET status = 'paid', amount = amount + 1 WHERE id % 7 = 0",
    "DELETE FROM t WHERE id % 10 = 3",
    "DELETE FROM t WHERE id % 10 = 4 AND region <> 'west'",
    "UPDATE t SET region = 'moved', sold = DATE '2026-02-01' WHERE id BETWEEN 20 AND 29",
    f"""MERGE INTO t USING ({sales(350, 450)}) s ON t.id = s.id
        WHEN MATCHED AND t.status = 'paid' THEN DELETE
        WHEN MATCHED THEN UPDATE SET status = 'merged', amount = s.amount + t.amount
        WHEN NOT MATCHED THEN INSERT (id, region, amount, status, sold)
            VALUES (s.id, s.region, s.amount, 'new', s.sold)
        WHEN NOT MATCHED BY SOURCE AND t.id < 10 THEN UPDATE SET status = 'stale'""",
    "DELETE FROM t WHERE region = 'west'",
    "ALTER TABLE t ADD COLUMN note STRING",
    "INSERT INTO t " + sales(500, 520, ", 'late' AS note"),
    "UPDATE t SET note = status WHERE id % 5 = 0",
]
FILTERS = [("id", 21), ("status", "paid"), ("region", None), ("sold", date(1969, 12, 31))]


@pytest.mark.parametrize(
    ("table_format", "partitioned_by"),
    [
        ("delta", ""),
        ("delta", "region, sold"),
        ("iceberg", ""),
        ("iceberg", "region"),
        ("iceberg", "days(sold)"),
    ],
)
def test_every_engine_follows_each_write(
    lagoa: Lagoa, table_format: str, partitioned_by: str, masks: bool
) -> None:
    twin, path, versions = Twin(), lagoa.table("t"), {}

    def play(sql: str, for_twin: str) -> None:
        written = lagoa.results(sql)
        twin.execute(for_twin)
        assert_all_read(lagoa, Read(table_format, path), twin.rows())
        if not sql.startswith("ALTER"):
            versions[written[0]["version"][0].as_py()] = twin.rows()

    clauses = using(table_format, masks=masks, partitioned_by=partitioned_by)
    play(f"CREATE TABLE t {clauses} AS {sales(0, 300)}", f"CREATE TABLE t AS {sales(0, 300)}")
    for sql in CHANGES:
        play(sql, sql)
    for equal in FILTERS:
        read = Read(table_format, path, equal=equal)
        assert_all_read(lagoa, read, twin.rows(read.where()))
    fresh = sales(900, 910, ", 'fresh' AS note")
    play(f"INSERT OVERWRITE t {fresh}", f"DELETE FROM t; INSERT INTO t {fresh}")
    play("DELETE FROM t", "DELETE FROM t")

    for version, expected in versions.items():
        assert_all_read(lagoa, Read(table_format, path, version), expected)


def test_masks_leave_the_data_files_alone(lagoa: Lagoa, table_format: str, masks: bool) -> None:
    lagoa.execute(f"CREATE TABLE t {using(table_format, masks=masks)} AS {sales(0, 100)}")
    before = set(lagoa.table("t").rglob("*.parquet"))
    lagoa.execute("DELETE FROM t WHERE id = 50")
    added = set(lagoa.table("t").rglob("*.parquet")) - before
    rewritten = [path for path in added if "amount" in pq.read_schema(path).names]
    assert bool(rewritten) != masks


def test_a_table_without_rows_opens_everywhere(lagoa: Lagoa, table_format: str) -> None:
    lagoa.execute(f"CREATE TABLE t (id INT NOT NULL, tags ARRAY<STRING>) USING {table_format}")
    assert_all_read(lagoa, Read(table_format, lagoa.table("t")), [])


def test_many_row_groups_survive_a_change_to_one_column(lagoa: Lagoa, table_format: str, masks: bool) -> None:
    twin, source = Twin(), "SELECT id, id % 1000 AS a, id % 7 AS b FROM range(600000) AS r(id)"
    lagoa.execute(f"CREATE TABLE t {using(table_format, masks=masks)} AS {source}")
    twin.execute(f"CREATE TABLE t AS {source}")
    assert max(pq.read_metadata(path).num_row_groups for path in lagoa.table("t").rglob("*.parquet")) > 1
    for sql in ["UPDATE t SET b = 99 WHERE a = 5", "DELETE FROM t WHERE a = 5 AND id > 300000"]:
        lagoa.execute(sql)
        twin.execute(sql)
    for equal in [("b", 99), ("a", 5), ("a", 6), ("id", 599999)]:
        read = Read(table_format, lagoa.table("t"), equal=equal)
        assert_all_read(lagoa, read, twin.rows(read.where()))


def test_a_delta_checkpoint_alone_holds_the_table(lagoa: Lagoa, masks: bool) -> None:
    twin, log = Twin(), lagoa.table("t") / "_delta_log"
    every_third = "'delta.checkpointInterval' = '3'"
    clauses = using("delta", masks=masks, partitioned_by="region", properties=every_third)
    lagoa.execute(f"CREATE TABLE t {clauses} AS {sales(0, 300)}; {'; '.join(CHANGES)}")
    twin.execute(f"CREATE TABLE t AS {sales(0, 300)}; {'; '.join(CHANGES)}")

    checkpoint = json.loads((log / "_last_checkpoint").read_text())["version"]
    assert checkpoint == 9
    for version in range(checkpoint):
        (log / f"{version:020}.json").unlink()
    assert_all_read(lagoa, Read("delta", lagoa.table("t")), twin.rows())
    read = Read("delta", lagoa.table("t"), equal=("id", 21))
    assert_all_read(lagoa, read, twin.rows(read.where()))


def test_deltalake_vacuums_only_dead_files(lagoa: Lagoa) -> None:
    lagoa.execute(
        """CREATE TABLE t (id INT, site STRING) USING delta PARTITIONED BY (site);
           INSERT INTO t VALUES (1, 'old mill'), (2, 'old mill'), (3, '9%:x');
           DELETE FROM t WHERE id = 1"""
    )
    table = DeltaTable(lagoa.table("t"))
    assert table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
    assert_all_read(lagoa, Read("delta", lagoa.table("t")), [(2, "old mill"), (3, "9%:x")])


def test_every_engine_reads_long_columns_of_integers(lagoa: Lagoa, table_format: str) -> None:
    lagoa.execute(f"CREATE TABLE t USING {table_format} AS {integers.QUERY}")
    assert_all_read(lagoa, Read(table_format, lagoa.table("t")), integers.ROWS)
    [file] = lagoa.table("t").rglob("*.parquet")
    assert not pq.read_metadata(file).row_group(0).column(1).has_dictionary_page


def test_a_compaction_keeps_each_files_rows_together_and_in_order(lagoa: Lagoa, table_format: str) -> None:
    # Runs of small files are read ahead on other threads, and the large one in its turn.
    starts = [0, 20_000, 30_000, 70_000, 90_000, 110_000]
    inserts = (
        f"INSERT INTO t SELECT id FROM range({start}, {end}) ORDER BY id" for start, end in pairwise(starts)
    )
    lagoa.execute(f"CREATE TABLE t (id BIGINT) USING {table_format}; {';'.join(inserts)}")
    before = set(lagoa.table("t").rglob("*.parquet"))
    lagoa.execute("OPTIMIZE t")
    [file] = set(lagoa.table("t").rglob("*.parquet")) - before
    ids = pq.read_table(file)["id"].to_pylist()
    assert sorted(ids) == list(range(starts[-1]))
    assert all(this == last + 1 or this in starts for last, this in pairwise(ids))
