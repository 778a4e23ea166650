"""Prints each tool call as it ends, from toolgate's activity stream.

    pip install nats-py
    NATS_URL=$(cat DATA_DIR/nats/analytics-url) python consumer.py

The consumer is durable: stopped and started again, it goes on where it left off.
The action is "?" for a call that started before this run, and for a read of a resource or a prompt.
"""

import asyncio
import json
import os

import nats


async def main() -> None:
    connection = await nats.connect(os.environ["NATS_URL"], max_reconnect_attempts=-1)
    calls = await connection.jetstream().pull_subscribe(
        "toolgate.activity.call.>", durable="example", stream="TOOLGATE_ACTIVITY"
    )
    running: dict[str, str] = {}
    while True:
        try:
            messages = await calls.fetch(100, timeout=1)
        except TimeoutError:
            continue
        for message in messages:
            event = json.loads(message.data)
            call = event["data"]
            if event["type"] == "call.started":
                running[call["request_id"]] = f"{call['server']}.{call['tool']}"
            elif event["type"] == "call.finished":
                action = running.pop(call["request_id"], "?")
                print(call["request_id"], action, call["outcome"], call.get("duration_ms"), flush=True)
            await message.ack()


asyncio.run(main())
