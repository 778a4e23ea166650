"""Makes tool calls with the official Python SDK client, and prints what it saw as JSON.

MCP_URL, MCP_TOKEN and MCP_CALLS (`[{name, arguments}]`) say what to do.
"""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def call(client, params):
    progress = []

    async def on_progress(done, total, _message):
        progress.append([done, total])

    result = await client.call_tool(**params, progress_callback=on_progress)
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True), "progress": progress}


async def main():
    headers = {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None) as http,
        Client(streamable_http_client(os.environ["MCP_URL"], http_client=http)) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        calls = [await call(client, params) for params in json.loads(os.environ["MCP_CALLS"])]
    print(json.dumps({"tools": tools, "calls": calls}))


asyncio.run(main())
