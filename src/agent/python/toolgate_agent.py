"""MCP tools and a capped tool loop, for a handler that `toolgate agent serve` hosts."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from toolgate_channel import AgentError, current

__all__ = [
    "AgentError",
    "call_tool",
    "call_tool_async",
    "list_all_tools",
    "list_all_tools_async",
    "list_tools",
    "list_tools_async",
    "run_agent",
    "run_agent_async",
]

Object = dict[str, Any]
Tool = Mapping[str, Any]
_Runner = Callable[[Coroutine[Any, Any, object]], object]


def list_tools(server: str) -> list[Object]:
    """One server's tools, each as `{name, description, input_schema, server}`."""
    return _list(server).result()


async def list_tools_async(server: str) -> list[Object]:
    return await asyncio.wrap_future(_list(server))


def list_all_tools() -> list[Object]:
    """The tools of every server that answers."""
    return _list_all().result()


async def list_all_tools_async() -> list[Object]:
    return await asyncio.wrap_future(_list_all())


def call_tool(server: str, name: str, arguments: Mapping[str, Any] | None = None) -> Object:
    """The tool's answer, or its failure, as `{text, structured, is_error}`."""
    return _call(server, name, arguments).result()


async def call_tool_async(server: str, name: str, arguments: Mapping[str, Any] | None = None) -> Object:
    return await asyncio.wrap_future(_call(server, name, arguments))


def run_agent(
    message: str, tools: Iterable[Tool] | None = None, max_steps: int = 10, *, system: str | None = None
) -> Object:
    """Lets the model use the tools, which default to all of the servers', and returns `{output, steps}`."""
    tools = list_all_tools() if tools is None else tools
    return _run(message, list(tools), max_steps, system, asyncio.run).result()


async def run_agent_async(
    message: str, tools: Iterable[Tool] | None = None, max_steps: int = 10, *, system: str | None = None
) -> Object:
    """An async local tool runs on the caller's event loop."""
    loop = asyncio.get_running_loop()

    def on_loop(work: Coroutine[Any, Any, object]) -> object:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    tools = await list_all_tools_async() if tools is None else tools
    return await asyncio.wrap_future(_run(message, list(tools), max_steps, system, on_loop))


def _list(server: str) -> Future[list[Object]]:
    return current().ask("list_tools", server)


def _list_all() -> Future[list[Object]]:
    return current().ask("list_all_tools", None)


def _call(server: str, name: str, arguments: Mapping[str, Any] | None) -> Future[Object]:
    return current().ask("call_tool", {"server": server, "name": name, "arguments": dict(arguments or {})})


def _run(
    message: str, tools: list[Tool], max_steps: int, system: str | None, finish: _Runner
) -> Future[Object]:
    described = [_describe(tool) for tool in tools]

    def call_local(index: int, arguments: Object) -> object:
        function = tools[index]["fn"]
        whole = _takes_whole(function, described[index]["input_schema"], arguments)
        result = function(arguments) if whole else function(**arguments)
        return finish(_awaited(result)) if inspect.isawaitable(result) else result

    run = {"message": message, "system": system, "tools": described, "max_steps": max_steps}
    return current().ask("run_agent", run, call_local)


def _describe(tool: Tool) -> Object:
    if not isinstance(tool, Mapping) or not (callable(tool.get("fn")) or tool.get("server")):
        raise AgentError("a tool is a dict from list_tools, or one with a function in fn")
    return {
        "name": tool.get("name"),
        "description": tool.get("description") or "",
        "input_schema": tool.get("input_schema") or tool.get("inputSchema") or {},
        "server": None if callable(tool.get("fn")) else tool["server"],
    }


def _takes_whole(function: Callable[..., object], schema: Object, arguments: Object) -> bool:
    """Whether the function has just one required parameter, and that is no argument of the tool."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = [each.name for each in positional if each.default is each.empty]
    return len(required) == 1 and required[0] not in (schema.get("properties") or arguments)


async def _awaited(work: Awaitable[object]) -> object:
    return await work
