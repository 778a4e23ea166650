"""A worker's connection to its host. Each message is a line: `KIND ID JSON`."""

from __future__ import annotations

import itertools
import json
import os
import socket
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

LocalCall = Callable[[int, Any], object]


class AgentError(Exception):
    """The runtime could not do what was asked. A tool's own failure is a result instead."""


class Channel:
    def __init__(self) -> None:
        # The socket arrives as standard input, where `input()` or a child process would read from it.
        self._socket = socket.socket(fileno=os.dup(0))
        self._socket.setblocking(True)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        self._process = os.getpid()
        self._writing = threading.Lock()
        self._ids = itertools.count()
        self._open: dict[int, tuple[Future[Any], LocalCall | None]] = {}
        self.requests: SimpleQueue[tuple[str, int, bytes]] = SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def ask(self, method: str, value: object, call_local: LocalCall | None = None) -> Future[Any]:
        """Cancelling the future stops the host's work on it."""
        if os.getpid() != self._process:
            raise AgentError("toolgate_agent works in any thread of the handler, but not in a fork")
        text, number = _encode(value), next(self._ids)
        future: Future[Any] = Future()

        def close(_: object) -> None:
            del self._open[number]
            if future.cancelled():
                self._send("cancel", number, "null")

        self._open[number] = future, call_local
        future.add_done_callback(close)
        self._send(method, number, text)
        return future

    def answer(self, number: int, work: Callable[[], object]) -> None:
        try:
            kind, text = "result", _encode(work())
        except BaseException as error:  # noqa: BLE001 (even `sys.exit` fails only the invocation)
            kind, text = "error", _encode(_describe(error))
        self._send(kind, number, text)

    def _send(self, kind: str, number: int, text: str) -> None:
        with self._writing:
            # Half a surrogate pair becomes a question mark.
            self._socket.sendall(f"{kind} {number} {text}\n".encode(errors="replace"))

    def _read(self) -> None:
        try:
            for line in self._socket.makefile("rb"):
                kind, number, text = line.split(b" ", 2)
                self._receive(kind.decode(), int(number), text)
        finally:
            os._exit(0)

    def _receive(self, kind: str, number: int, text: bytes) -> None:
        if kind == "call_local":
            arguments = number, lambda: self._call_local(**json.loads(text))
            threading.Thread(target=self.answer, args=arguments, daemon=True).start()
        elif kind not in ("result", "error"):
            self.requests.put((kind, number, text))
        elif waiting := self._open.get(number):
            with suppress(InvalidStateError):
                _settle(waiting[0], kind, text)

    def _call_local(self, run: int, index: int, arguments: object) -> object:
        _, call = self._open[run]
        assert call
        return call(index, arguments)


def _settle(future: Future[Any], kind: str, text: bytes) -> None:
    try:
        value = json.loads(text)
    except (RecursionError, ValueError):
        kind, value = "error", "the answer is nested too deeply for Python, or holds too long a number"
    if kind == "result":
        future.set_result(value)
    else:
        future.set_exception(AgentError(value))


def _encode(value: object) -> str:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))


def _describe(error: BaseException) -> dict[str, str]:
    message = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(("<toolgate_", "<frozen "))]
    return {
        "message": message,
        "summary": message if isinstance(error, AgentError) else type(error).__name__,
        "frames": "".join(traceback.format_list(theirs)),
    }


_channel: Channel | None = None


def connect() -> Channel:
    global _channel
    _channel = Channel()
    return _channel


def current() -> Channel:
    if _channel is None:
        raise AgentError("toolgate_agent works only under `toolgate agent serve`")
    return _channel
