"""A connection: one session on a warehouse."""

import os
from collections.abc import Iterable, Mapping, Sequence

from . import _errors, _lagoa
from ._cursor import Cursor, Params
from ._result import Result
from ._values import ArrowStream, encode, stream_of

Path = str | os.PathLike[str]
Tables = Mapping[str, Mapping[str, str | int | bool]]


def connect(
    warehouse: Path | None = None,
    *,
    config: Path | None = None,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    read_only: bool = False,
    confined: bool = False,
    storage: Tables | None = None,
    catalogs: Tables | None = None,
    cluster: str | None = None,
    cluster_token: str | None = None,
) -> "Connection":
    """Opens a warehouse: a folder or a URL, by default `./warehouse`. The first write makes it.

    `config` names a `lagoa.toml`, which the other arguments override. `memory_limit` is bytes, or a size such
    as "2GB". `storage` and `catalogs` hold what that file's tables of the same names do. The SQL of a
    `confined` connection reaches no path outside its warehouse. With `cluster`, a scheduler's
    "HOST:PORT", statements run there; `cluster_token` overrides `LAGOA_CLUSTER_TOKEN`.
    """
    session = _lagoa.Session(
        warehouse=warehouse,
        config=config,
        memory_limit=None if memory_limit is None else str(memory_limit),
        threads=threads,
        read_only=read_only,
        confined=confined,
        storage=_as_text(storage),
        catalogs=_as_text(catalogs),
        cluster=cluster,
        cluster_token=cluster_token,
    )
    return Connection(session)


def _as_text(tables: Tables | None) -> dict[str, dict[str, str]]:
    def text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {
        name: {key: text(value) for key, value in pairs.items()} for name, pairs in (tables or {}).items()
    }


class Connection:
    """A session with its own current namespace, settings and temporary views. Threads may share it.

    Each statement commits on its own.
    """

    Warning = _errors.Warning
    Error = _errors.Error
    InterfaceError = _errors.InterfaceError
    DatabaseError = _errors.DatabaseError
    DataError = _errors.DataError
    OperationalError = _errors.OperationalError
    IntegrityError = _errors.IntegrityError
    InternalError = _errors.InternalError
    ProgrammingError = _errors.ProgrammingError
    NotSupportedError = _errors.NotSupportedError

    def __init__(self, session: _lagoa.Session) -> None:
        self._session: _lagoa.Session | None = session

    def sql(self, query: str, params: Params | None = None, **sources: ArrowStream) -> Result:
        """Runs one statement.

        `params` is a sequence for `?`, or a mapping for `:name`. Each keyword argument is a frame that the
        statement reads as a table of that name.
        """
        session = self._open()
        positional: list[object] = []
        named: dict[str, object] = {}
        if isinstance(params, Mapping):
            named = {name: encode(value) for name, value in params.items()}
        elif isinstance(params, Sequence) and not isinstance(params, str | bytes):
            positional = [encode(value) for value in params]
        elif params is not None:
            raise _errors.ProgrammingError(
                f"params takes a sequence or a mapping, not {type(params).__name__}"
            )
        streams = {name: stream_of(name, rows) for name, rows in sources.items()}
        return Result(session.execute(query, positional, named, streams))

    def script(self, text: str) -> Result:
        """Runs the statements of a script up to the first that fails, and gives the result of the last."""
        *earlier, last = _lagoa.split(text) or [text]
        for statement in earlier:
            result = self.sql(statement)
            # A query must run to its end, where it may fail.
            for _ in result._rows.batches():
                pass
        return self.sql(last)

    def append(self, table: str, rows: ArrowStream) -> Result:
        """Adds a frame's rows to a table, in one commit. Columns are matched by name."""
        return Result(self._open().append(table, stream_of("rows", rows)))

    def merge(self, table: str, rows: ArrowStream, keys: str | Iterable[str]) -> Result:
        """Upserts: each of `rows` updates the table's row with the same `keys`, or is inserted."""
        names = [keys] if isinstance(keys, str) else list(keys)
        return Result(self._open().merge(table, stream_of("rows", rows), names))

    def cursor(self) -> Cursor:
        """A new PEP 249 cursor."""
        self._open()
        return Cursor(self)

    def commit(self) -> None:
        """Does nothing, since each statement has committed."""
        self._open()

    def rollback(self) -> None:
        """Refuses, since each statement has committed."""
        self._open()
        raise _errors.NotSupportedError("each statement commits on its own: undo one with RESTORE")

    def close(self) -> None:
        """Ends the connection and its cursors. Its threads stop once no result needs them."""
        self._session = None

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> _lagoa.Session:
        session = self._session
        if session is None:
            raise _errors.InterfaceError("the connection is closed")
        return session
