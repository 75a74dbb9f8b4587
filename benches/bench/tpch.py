"""TPC-H: its tables, and its queries on Lagoa and on DuckDB."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from engines.sql import by_path

from . import oracle, peers
from .context import Context
from .figures import Sample
from .oracle import Rows
from .tables import Table

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


def duckdb_queries(
    table_format: str, namespace: Path, queries: dict[str, str]
) -> tuple[dict[str, tuple[Rows, float]], float]:
    """Each in a database of its own, as each of Lagoa's has a process of its own."""

    def tables(query: str) -> list[Path]:
        return [namespace / name for name in TABLES if re.search(rf"\b{name}\b", query)]

    results = {name: peers.duckdb(table_format, tables(query), query) for name, query in queries.items()}
    return results, sum(seconds for _, seconds in results.values())


@dataclass
class Tpch:
    cx: Context
    scale: float
    answers: dict[str, Rows] | None = None
    """DuckDB's."""

    @property
    def title(self) -> str:
        return f"TPC-H, scale {self.scale:g}"

    @cached_property
    def files(self) -> Path:
        """A folder with each table as Parquet, and each query. Those come last, and so mark it done."""
        folder = self.cx.work / f"tpch-{self.scale:g}" / "files"
        if not (folder / "q22.sql").exists():
            generator = str(self.cx.extras / "tpchgen-cli")
            subprocess.run([generator, "parquet", "-q", "-s", str(self.scale), "-o", str(folder)], check=True)
            for name, query in self.cx.duckdb.call(oracle.tpch_queries).items():
                (folder / f"{name}.sql").write_text(query)
        return folder

    @cached_property
    def queries(self) -> dict[str, str]:
        return {file.stem: file.read_text() for file in sorted(self.files.glob("q*.sql"))}

    def _load(self, table: Table) -> Sample:
        sources = {name: by_path("parquet", self.files / f"{name}.parquet") for name in TABLES}
        create = "CREATE TABLE {} USING {} AS SELECT * FROM {};"
        script = "".join(create.format(name, table.table_format, file) for name, file in sources.items())
        return table.sql(script)[1]

    def _table(self, table_format: str) -> Table:
        return Table(self.cx, self.files.parent / table_format, table_format, self._load).fresh()

    def duckdb(self, table_format: str) -> Sample:
        namespace = self._table(table_format).path.parent
        results, run = peers.fresh(partial(duckdb_queries, table_format, namespace, self.queries))
        self.answers = {name: rows for name, (rows, _) in results.items()}
        parts = {name: seconds for name, (_, seconds) in results.items()}
        return Sample(sum(parts.values()), run.peak, parts=parts)

    def lagoa(self, table_format: str, *flags: str) -> Sample:
        if self.answers is None:
            self.duckdb(table_format)
        assert self.answers
        table, runs = self._table(table_format), {}
        for name, query in self.queries.items():
            rows, runs[name] = table.sql(query, *flags)
            oracle.check(rows, self.answers[name])
        parts = {name: run.seconds for name, run in runs.items()}
        return Sample(sum(parts.values()), max(run.peak or 0 for run in runs.values()), parts=parts)
