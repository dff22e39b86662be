"""A shop-support agent: a plain tool loop on the openai SDK."""

import json
from collections.abc import Iterable
from typing import Any

from openai import OpenAI
from shop import TOOLS, Shop

TEMPERATURE = 0.2
MAX_DECISIONS_PER_TURN = 4


def converse(client: OpenAI, model: str, prompt: str, user_turns: Iterable[str]) -> list[Any]:
    """Answer each user turn in order, and return the conversation as OpenAI chat messages."""
    shop = Shop()
    messages: list[Any] = [{"role": "system", "content": prompt}]
    for text in user_turns:
        messages.append({"role": "user", "content": text})
        for _ in range(MAX_DECISIONS_PER_TURN):
            completion = client.chat.completions.create(
                model=model, messages=messages, tools=TOOLS, temperature=TEMPERATURE
            )
            reply = completion.choices[0].message.to_dict()
            messages.append(reply)
            calls: Any = reply.get("tool_calls")
            if not calls:
                break
            for call in calls:
                result = shop.call(call["function"]["name"], call["function"]["arguments"])
                content = json.dumps(result, ensure_ascii=False)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return messages
