"""What the tests of clusters share."""

from dataclasses import replace

from engines.lagoa import Lagoa
from engines.sql import using
from servers.cluster import Cluster

# In DuckDB's dialect too. The notes make it some megabytes, so that its scans are shared out.
ROWS = "SELECT id, id % 4 AS k, md5(id::STRING) || md5((-id)::STRING) AS note FROM range(120000) r(id)"
SOURCE = "SELECT id, id % 4 AS k, 'new' AS note FROM range(0, 160000, 10) r(id)"
MERGE = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
COUNTS = "SELECT count(*), count_if(note = 'new') FROM t"
LOADED, MERGED = [("120000", "0")], [("124000", "16000")]


def on(cluster: Cluster, lagoa: Lagoa) -> Lagoa:
    return replace(lagoa, flags=("--cluster", cluster.address))


def create(lagoa: Lagoa, table_format: str, *, masks: bool = False) -> None:
    """Makes `t` and `s`."""
    if table_format == "hudi":
        properties = f"type = '{'mor' if masks else 'cow'}', primaryKey = 'id'"
        clauses = using(table_format, partitioned_by="k", properties=properties)
    else:
        clauses = using(table_format, masks=masks, partitioned_by="k")
    lagoa.execute(f"CREATE TABLE t {clauses} AS {ROWS}; CREATE TABLE s AS {SOURCE}")
