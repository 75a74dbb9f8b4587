"""The real `lagoa` binary, on a warehouse of its own."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

ROOT = Path(__file__).resolve().parents[2]
_BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "lagoa"
BINARY = Path(os.environ.get("LAGOA_BIN", _BUILT)).resolve()


@dataclass(frozen=True)
class Lagoa:
    folder: Path
    """The working directory and the home of each process. The warehouse lies inside."""
    variables: dict[str, str] = field(default_factory=dict, hash=False, repr=False)
    """More of the environment, such as the keys to a store."""
    flags: tuple[str, ...] = ()
    """They come before those of each run."""

    @property
    def warehouse(self) -> Path:
        return self.folder / "warehouse"

    @property
    def environment(self) -> dict[str, str]:
        # With RUST_BACKTRACE set, even a panic that is caught shows on standard error.
        usual = {"HOME": str(self.folder), "USER": "tester", "TERM": "xterm", "RUST_BACKTRACE": "0"}
        return usual | self.variables

    def table(self, name: str) -> Path:
        return self.warehouse / "local" / "default" / name

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs the binary to its end. A panic or a signal is never an acceptable one."""
        done = subprocess.run(
            [BINARY, *self.flags, *arguments],
            input=stdin,
            capture_output=True,
            cwd=self.folder,
            env=self.environment,
            timeout=300,
        )
        assert done.returncode in (0, 1, 2) and b"panicked" not in done.stderr, done
        return done

    def output(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        done = self.run(*arguments, stdin=stdin)
        assert done.returncode == 0, f"{arguments}: {done.stderr.decode()}"
        return done.stdout

    def results(self, script: str) -> list[pa.Table]:
        """The result of each statement that has one."""
        streams = pa.BufferReader(self.output("--format", "arrow", stdin=script.encode()))
        tables = []
        while streams.tell() < streams.size():
            tables.append(pa.ipc.open_stream(streams).read_all())
        return tables

    def execute(self, script: str) -> None:
        self.output(stdin=script.encode())

    def query(self, script: str) -> pa.Table:
        """The last result of a script."""
        return self.results(script)[-1]

    def texts(self, script: str) -> list[tuple[str | None, ...]]:
        """The rows of a script's last result, whose columns must be strings or integers, as text."""
        columns = (column.cast(pa.string()).to_pylist() for column in self.query(script).columns)
        return list(zip(*columns, strict=True))

    def error(self, script: str) -> str:
        """The message of a script that must fail."""
        done = self.run("-c", script)
        assert done.returncode == 1, done
        return done.stderr.decode()
