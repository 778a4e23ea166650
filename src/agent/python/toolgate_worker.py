"""Imports a handler, and runs its invocations one after the other on the main thread."""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from toolgate_channel import connect


class Worker:
    handler: ModuleType

    def __init__(self) -> None:
        # One loop for all invocations, since async clients stay bound to the loop of their first use.
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def perform(self, method: str, text: bytes) -> object:
        value = json.loads(text)
        if method == "load":
            return self.load(Path(value).resolve(strict=True))
        if method == "handle":
            result = self.handler.handle(value)
        else:
            result = self.handler.handle_tool(value["name"], value["arguments"])
        return self.loop.run_until_complete(result) if inspect.isawaitable(result) else result

    def load(self, path: Path) -> list[dict[str, Any]] | None:
        """Returns the tools to serve over MCP, if there are any."""
        sys.argv = [str(path)]
        sys.path.insert(0, str(path.parent))
        name = "handler" if path.stem in sys.modules else path.stem
        loader = SourceFileLoader(name, str(path))
        spec = spec_from_loader(name, loader)
        assert spec
        self.handler = sys.modules[name] = module_from_spec(spec)
        loader.exec_module(self.handler)
        if not callable(getattr(self.handler, "handle", None)):
            raise TypeError("it must define a function handle(request)")
        tools = getattr(self.handler, "TOOLS", None)
        if tools is None or not callable(getattr(self.handler, "handle_tool", None)):
            return None
        return [definition(tool) for tool in tools]


def definition(tool: object) -> dict[str, Any]:
    if not isinstance(tool, dict):
        raise TypeError("TOOLS must be a list of dicts with name, description and input_schema")
    fields = {key: value for key, value in tool.items() if key not in ("fn", "server") and value is not None}
    return {"input_schema": fields.pop("inputSchema", {}), **fields}


def main() -> None:
    channel, worker = connect(), Worker()
    while True:
        method, number, text = channel.requests.get()
        channel.answer(number, partial(worker.perform, method, text))
