"""Makes tool calls with the official Python SDK client, and prints what it saw as JSON.

MCP_URL, MCP_TOKEN and MCP_CALLS (`[{name, arguments}]`) say what to do.
"""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def call(client, params):
    progress = []

    async def on_progress(done, total, _message):
        progress.append([done, total])

    result = await client.call_tool(**params, progress_callback=on_progress)
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True), "progress": progress}


async def answer(_context, _params):
    return ElicitResult(action="accept", content={"name": "caller"})


async def main():
    headers = {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None) as http,
        Client(
            streamable_http_client(os.environ["MCP_URL"], http_client=http), elicitation_callback=answer
        ) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        calls, context = [], None
        for params in json.loads(os.environ["MCP_CALLS"]):
            if context:
                params["arguments"]["context"] = context
            calls.append(await call(client, params))
            # As a model would, it passes back the handle that a search returns.
            if params["name"] == "search_tools" and not context:
                context = json.loads(calls[-1]["result"]["content"][0]["text"]).get("context")
    print(json.dumps({"tools": tools, "calls": calls, "context": context}))


asyncio.run(main())
