"""TPC-H as Lagoa plans it and as DataFusion does, over the same scan."""

import subprocess
from collections.abc import Iterator
from functools import partial

from ..context import ROOT, Context
from ..figures import Sample, Side, Workload, within
from ..tpch import Tpch

PLAIN = "DataFusion's SQL and operators"


def workloads(cx: Context) -> Iterator[Workload]:
    waiting: list[list[Sample]] = [[], []]

    def sample(side: int) -> Sample:
        """One process runs both sides, in turns."""
        if not waiting[side]:
            command = ["cargo", "bench", "-q", "--workspace", "--bench", "semantics", "--"]
            command += [str(Tpch(cx, cx.scale).files), "1"]
            output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
            for each, samples in enumerate(waiting):
                parts = {name: float(times[each]) for name, *times in map(str.split, output.splitlines())}
                samples.append(Sample(sum(parts.values()), parts=parts))
        return waiting[side].pop()

    ours = Side("Lagoa's planner", partial(sample, 0), [within(1.05, PLAIN)])
    yield Workload(f"TPC-H, scale {cx.scale:g}", [ours, Side(PLAIN, partial(sample, 1))])
