"""TPC-H, a grouping under masks, and a lookup by key."""

from collections.abc import Iterator
from functools import cache, partial

from .. import oracle, peers
from ..context import Context
from ..data import Data
from ..figures import Sample, Side, Target, Workload, each_within, faster, within
from ..tables import Table
from ..tpch import Tpch
from ..writers import DUCKLAKE, FORMATS, Writer, lagoa

GROUPING = "SELECT merchant, count(*), sum(amount) FROM {} GROUP BY merchant ORDER BY merchant"


def lookup(data: Data) -> str:
    return f"SELECT * FROM {{}} WHERE txn_id = {data.rows * 7 // 11}"


def _tpch(tpch: Tpch) -> Workload:
    sides = []
    for table_format in FORMATS:
        peer = Side(f"DuckDB, {table_format.title()}", partial(tpch.duckdb, table_format))
        targets = [faster(1, peer.title), each_within(2, peer.title)]
        sides += [peer, Side(lagoa(table_format).title, partial(tpch.lagoa, table_format), targets)]
    return Workload(tpch.title, sides)


def workloads(cx: Context) -> Iterator[Workload]:
    data, on_delta = Data.payments(cx), "DuckDB, Delta"

    @cache
    def after(writer: Writer, write: str) -> Table:
        table = writer.table(cx, data)
        if write == "load":
            return table.fresh()
        table.change(lambda: writer.write(table, data, write))
        return table

    def side(writer: Writer, write: str, query: str, targets: list[Target], title: str = "") -> Side:
        def sample() -> Sample:
            table = after(writer, write)
            if targets or not (title or writer is DUCKLAKE):
                rows, taken = table.sql(query.format("t"))
            else:
                rows, taken = peers.fresh(
                    partial(peers.duckdb, table.table_format, [table.path], query.format("t"))
                )
            oracle.check(rows, cx.expected(query.format(data.after(write))))
            return taken

        return Side(title or writer.title, sample, targets)

    beats_both = faster(1, on_delta, DUCKLAKE.title)
    plain, masked = ({name: lagoa(name, masks=masks) for name in FORMATS} for masks in (False, True))
    sides = [side(writer, "load", lookup(data), [beats_both]) for writer in plain.values()]
    sides += [
        side(plain["delta"], "load", lookup(data), [], on_delta),
        side(DUCKLAKE, "load", lookup(data), []),
    ]
    yield Workload("One payment by `txn_id`", sides, runs=7)

    sides = [
        side(masked[name], "delete", GROUPING, [beats_both, within(1.1, plain[name].title)])
        for name in FORMATS
    ]
    sides += [side(writer, "load", GROUPING, []) for writer in plain.values()]
    sides += [side(masked["delta"], "delete", GROUPING, [], on_delta), side(DUCKLAKE, "delete", GROUPING, [])]
    yield Workload("Group by `merchant`, after the masked delete", sides, runs=5)

    for scale in (1, 10):
        yield _tpch(Tpch(cx, scale * cx.scale))
