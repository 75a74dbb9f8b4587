"""Times Lagoa beside its peers, checks every answer, and prints a table for each suite."""

import argparse
import re
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

from . import pages
from .context import ROOT, TARGET, Context
from .figures import Measured, measure

SUITES = [
    "payments",
    "awkward",
    "s3",
    "hudi",
    "reads",
    "semantics",
    "metadata",
    "growth",
    "memory",
    "files",
    "loads",
    "shell",
    "cluster",
]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)} (default: all)")
    add("--workloads", default="", metavar="REGEX", help="only the workloads whose titles match")
    add("--engines", default="", metavar="REGEX", help="only the engines whose titles match")
    add("--scale", type=float, default=1.0, help="multiplies every size (default: 1)")
    add("--runs", type=int, default=3, help="runs of each workload on each engine (default: 3)")
    add("--slow", type=float, default=10, metavar="S", help="a longer run is not repeated (default: 10)")
    add("--lagoa", type=Path, help="the binary to time (default: make a release build)")
    add("--work", type=Path, default=TARGET / "bench", help="keeps the data and the loaded tables")
    add("--reuse-tables", action="store_true", help="keep tables that another build of Lagoa loaded")
    add(
        "--publish",
        action=argparse.BooleanOptionalAction,
        help="write the tables into the docs (default: for whole suites at scale 1)",
    )
    args = parser.parse_args()
    if unknown := [suite for suite in args.suites if suite not in SUITES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(SUITES)}")
    if args.runs < 1 or not 0.0001 <= args.scale <= 1000:
        parser.error("--runs must be at least 1, and --scale between 0.0001 and 1000")
    if args.lagoa and not args.lagoa.is_file():
        parser.error(f"--lagoa: {args.lagoa} is not a file")
    if args.publish is None:
        args.publish = not (args.workloads or args.engines) and args.scale == 1 and args.runs >= 3
    return args


def _run(suite: str, cx: Context, args: argparse.Namespace) -> list[Measured]:
    results = []
    for workload in import_module(f"bench.suites.{suite}").workloads(cx):
        sides = [side for side in workload.sides if re.search(args.engines, side.title, re.IGNORECASE)]
        if sides and re.search(args.workloads, workload.title, re.IGNORECASE):
            results.append(measure(workload.title, sides, workload.runs or args.runs, args.slow))
    return results


def main() -> int:
    args = _arguments()
    if not args.lagoa:
        build = ["cargo", "build", "--release", "--locked", "--workspace", "--bins", "--examples"]
        subprocess.run(build, cwd=ROOT, check=True)
    lagoa = (args.lagoa or TARGET / "release" / "lagoa").resolve()
    failed = False
    for suite in args.suites or SUITES:
        with closing(Context(lagoa, args.work.resolve(), args.scale, args.reuse_tables)) as cx:
            results = _run(suite, cx, args)
        print(f"\n## {suite}\n\n{pages.details(results)}", flush=True)
        failed |= any(result.has_failed for result in results)
        if args.publish:
            pages.publish(suite, results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
