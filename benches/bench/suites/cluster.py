"""One executor, two, and no cluster. The servers stay up between runs. The peak memory is the client's."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial

from servers.cluster import cluster

from ..context import Context
from ..data import WRITES, Data
from ..figures import Sample, Side, Workload, faster, within
from ..tpch import Tpch
from ..writers import FORMATS, lagoa, lagoa_script

LOCAL, ONE, TWO = "Lagoa, two threads", "Lagoa, one executor", "Lagoa, two executors"
MERGE = "merge-scattered"


def workloads(cx: Context) -> Iterator[Workload]:
    data = Data.payments(cx)

    def merge(table_format: str, masks: bool, *flags: str) -> Sample:
        table = lagoa(table_format, masks=masks).table(cx, data)
        sample = table.change(lambda: table.sql(lagoa_script(data, MERGE, table_format, masks), *flags)[1])
        table.check(data.expected(cx, MERGE))
        return sample

    with ExitStack() as servers:

        @cache
        def address(executors: int) -> str:
            started = servers.enter_context(cluster([], cx.lagoa))
            for core in range(executors):
                # Or a lone executor would do its reading and writing on the core that the second is to add.
                started.start_executor(under=["taskset", "-c", str(core)] if shutil.which("taskset") else [])
            return started.address

        def sides(run: Callable[..., Sample]) -> list[Side]:
            return [
                Side(LOCAL, lambda: run("--threads", "2")),
                Side(ONE, lambda: run("--cluster", address(1))),
                Side(TWO, lambda: run("--cluster", address(2)), [faster(1.6, ONE), within(1.5, LOCAL)]),
            ]

        for scale in (1, 10):
            tpch = Tpch(cx, scale * cx.scale)
            yield Workload(tpch.title, sides(partial(tpch.lagoa, "delta")))
        for table_format in FORMATS:
            for masks in (False, True):
                title = f"{WRITES[MERGE]}, {table_format.title()}{' with masks' * masks}"
                yield Workload(title, sides(partial(merge, table_format, masks)), runs=5)
