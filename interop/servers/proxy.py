"""An HTTP proxy to one loopback server, which records each request and spoils those that a rule picks."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from .process import LOOPBACK, in_thread


@dataclass
class Request:
    method: str
    path: str
    """With its query, as it was sent."""
    headers: dict[str, str] = field(repr=False)
    """By names in lower case."""
    body: bytes = field(repr=False)
    status: int | None = None
    """What the client was told, if anything."""
    received: int = 0
    """The bytes in the reply's body."""


@dataclass
class Rule:
    """What to do with each request whose `METHOD /path?query` holds a match of `pattern`."""

    pattern: str
    times: int | None = 1
    """How many requests it is for. `None` is all."""
    skip: int = 0
    """How many to let by first."""
    before: Callable[[Request], object] | None = None
    """Runs first. It may change the request, wait, or be a rival."""
    fault: Literal["drop", "lose", "cut"] | None = None
    """`drop` hangs up unheard, `lose` once the server has acted, and `cut` half-way through the reply."""
    status: int | None = None
    """Answers in the server's place. With `lose`, the server acts all the same."""
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    hits: int = 0


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, target: int) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.target = target
        self.port = self.server_port
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.delay = 0.0
        """The seconds added to each request."""
        self.requests: list[Request] = []
        self.rules: list[Rule] = []
        self._lock = threading.Lock()

    def add(self, rule: Rule) -> Rule:
        self.rules.append(rule)
        return rule

    def take(self) -> list[Request]:
        """The requests since the last call. Rounds then count from 1 again."""
        with self._lock:
            taken, self.requests = self.requests, []
        return taken

    def arrive(self, request: Request) -> Rule:
        with self._lock:
            self.requests.append(request)
            for rule in self.rules:
                if rule.hits == rule.times or not re.search(rule.pattern, f"{request.method} {request.path}"):
                    continue
                if not rule.skip:
                    rule.hits += 1
                    return rule
                rule.skip -= 1
        return Rule("")


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client may give up at any point.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _body(self) -> bytes:
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline().split(b";")[0], 16) + 2)[:-2]:
            body += chunk
        return body

    def _forward(self, request: Request) -> tuple[int, dict[str, str], bytes]:
        # The Host header is signed, so it stays the proxy's.
        headers = {k: v for k, v in request.headers.items() if k not in ("transfer-encoding", "expect")}
        with closing(HTTPConnection(LOOPBACK, self.server.target, timeout=300)) as connection:
            connection.request(request.method, request.path, request.body or None, headers)
            reply = connection.getresponse()
            return reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read()

    def _relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self._body())
        if len(request.body) < int(headers.get("content-length", 0)):
            raise ConnectionAbortedError
        rule = self.server.arrive(request)
        time.sleep(self.server.delay)
        if rule.before:
            rule.before(request)
        heard = rule.fault == "lose" or (rule.fault != "drop" and rule.status is None)
        reply = self._forward(request) if heard else None
        if rule.status is not None:
            self._reply(request, rule.status, rule.headers, rule.body)
        elif reply and rule.fault != "lose":
            self._reply(request, *reply, cut=rule.fault == "cut")
        if rule.fault and rule.status is None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def _reply(
        self, request: Request, status: int, headers: dict[str, str], body: bytes, cut: bool = False
    ) -> None:
        length = {"content-length": str(len(body))}
        if request.method == "HEAD":
            headers, body = length | headers, b""
        else:
            headers = headers | length
        request.status, request.received = status, len(body)
        self.send_response_only(status)
        for name, value in headers.items():
            if name not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = _relay


@contextmanager
def proxy(target: int) -> Iterator[Proxy]:
    """A proxy to the loopback port `target`."""
    with Proxy(target) as server, in_thread(server):
        yield server
