"""An agent that answers with its servers' tools and one of its own, which other agents can call too.

AGENT_INVOKE_TOKEN=... toolgate agent serve examples/handler.py
"""

from typing import Any

from toolgate_agent import list_all_tools, run_agent


def count_words(text: str) -> dict[str, int]:
    return {"words": len(text.split())}


TOOLS = [
    {
        "name": "count_words",
        "description": "Count the words in a text",
        "input_schema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
        "fn": count_words,
    }
]


def handle(request: dict[str, Any]) -> dict[str, Any]:
    return run_agent(request["message"], [*list_all_tools(), *TOOLS], max_steps=5)


def handle_tool(name: str, arguments: dict[str, Any]) -> dict[str, int]:
    return count_words(**arguments)
