"""A Lagoa cluster on loopback: a scheduler and its executors, each a process of its own.

`python -m servers.cluster COMMAND…` runs the command with one in `LAGOA_TEST_CLUSTER`.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from engines.lagoa import BINARY
from servers.process import LOOPBACK, running

LISTENS = re.compile(r"listens on ([^\s,]+)")


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    folder: Path
    """It holds the server's log and its temporary files."""

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text()

    @property
    def address(self) -> str:
        return str(LISTENS.findall(self.log)[-1])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Cluster:
    folder: Path
    binary: Path
    env: Mapping[str, str]
    stack: ExitStack
    scheduler: Server = field(init=False)
    executors: list[Server] = field(default_factory=list)

    @property
    def address(self) -> str:
        return self.scheduler.address

    def start_scheduler(self, listen: str = f"{LOOPBACK}:0") -> None:
        self.scheduler = self._start([self.binary, "cluster", "scheduler", "--listen", listen])

    def start_executor(self, threads: int = 1, under: Sequence[str | Path] = ()) -> Server:
        """`under` is a command that runs the executor's."""
        own = ["cluster", "executor", "--scheduler", self.address, "--threads", str(threads)]
        self.executors.append(self._start([*under, self.binary, *own]))
        return self.executors[-1]

    def _start(self, command: Sequence[str | Path]) -> Server:
        folder = Path(tempfile.mkdtemp(dir=self.folder))

        def is_ready() -> bool:
            return bool(LISTENS.search((folder / "server.log").read_text()))

        env = {"TMPDIR": str(folder), **self.env}
        return Server(
            self.stack.enter_context(running(command, folder, is_ready, env, patience=60)),
            folder,
        )


@contextmanager
def cluster(
    threads: Sequence[int] = (1, 1),
    binary: Path = BINARY,
    env: Mapping[str, str] | None = None,
) -> Iterator[Cluster]:
    """It has an executor for each number of `threads`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lagoa-cluster-")))
        started = Cluster(folder, binary, env or {}, stack)
        started.start_scheduler()
        for count in threads:
            started.start_executor(threads=count)
        yield started


if __name__ == "__main__":
    # Three threads, as the scripts have without a cluster.
    with cluster(threads=(2, 1)) as own:
        variables = {name: value for name, value in os.environ.items() if name != "LAGOA_CLUSTER_TOKEN"}
        sys.exit(subprocess.run(sys.argv[1:], env=variables | {"LAGOA_TEST_CLUSTER": own.address}).returncode)
