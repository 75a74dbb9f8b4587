"""The binary as a process that the test watches, signals or kills."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Timer

from engines.lagoa import BINARY, Lagoa


@contextmanager
def started(lagoa: Lagoa, *arguments: str | Path) -> Iterator[subprocess.Popen[str]]:
    command, pipe = [BINARY, *lagoa.flags, *arguments], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=lagoa.folder, env=lagoa.environment, stdout=pipe, stderr=pipe, text=True
    ) as process:
        # So that a test that waits for a line in vain fails, rather than hangs.
        limit = Timer(300, process.kill)
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            process.kill()


def logged(process: subprocess.Popen[str], wanted: str) -> list[str]:
    """The lines of standard error up to the next that holds `wanted`."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if wanted in line:
            return lines
    raise AssertionError(f"no line with {wanted!r} in {lines}")


def killed_within(lagoa: Lagoa, seconds: float, *arguments: str | Path) -> None:
    """Whether it got to its end or not, the tables must be sound."""
    with started(lagoa, *arguments) as process:
        try:
            assert process.wait(seconds) == 0, process.stderr.read()
        except subprocess.TimeoutExpired:
            return
