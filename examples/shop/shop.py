"""An in-memory shop, and the five tools through which the agent uses it."""

import json
from typing import Any

from openai.types.chat import ChatCompletionFunctionToolParam

import rehearing

Result = dict[str, Any]

recorder = rehearing.Recorder()

STOCK = {"kettle": 12, "lamp": 0, "mug": 40, "teapot": 3}
# Item, price and status of each order.
ORDERS = {
    "A101": ("kettle", 35, "packing"),
    "A102": ("lamp", 48, "shipped"),
    "A103": ("mug", 9, "delivered"),
    "A104": ("teapot", 27, "packing"),
    "A105": ("lamp", 48, "delivered"),
    "A106": ("mug", 9, "packing"),
    "A107": ("kettle", 35, "shipped"),
    "A108": ("teapot", 27, "delivered"),
}


def _tool(name: str, description: str, *parameters: str) -> ChatCompletionFunctionToolParam:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema: dict[str, object] = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    _tool("get_order", "Look up an order's status.", "order_id"),
    _tool("check_stock", "Count an item in stock.", "item"),
    _tool("cancel_order", "Cancel an order.", "order_id"),
    _tool("refund_order", "Refund an order.", "order_id"),
    _tool("change_address", "Change an order's delivery address.", "order_id", "address"),
]


class Shop:
    """One conversation's own copy of the shop, so that sessions do not affect each other."""

    def __init__(self) -> None:
        self.orders: dict[str, Result] = {
            order_id: {"order_id": order_id, "item": item, "price": price, "status": status}
            for order_id, (item, price, status) in ORDERS.items()
        }

    def call(self, name: str, arguments: str) -> Result:
        """Run one tool call. A bad call gets an error that the model can read."""
        if name not in {tool["function"]["name"] for tool in TOOLS}:
            return {"error": f"no tool named {name}"}
        try:
            result: Result = getattr(self, name)(**json.loads(arguments))
        except KeyError as missing:
            return {"error": f"{missing} not found"}
        except TypeError, ValueError:
            return {"error": f"bad arguments for {name}"}
        return result

    @recorder.tool(writes=False)
    def get_order(self, order_id: str) -> Result:
        return self.orders[order_id]

    @recorder.tool(writes=False)
    def check_stock(self, item: str) -> Result:
        return {"item": item, "in_stock": STOCK[str(item).lower().removesuffix("s")]}

    @recorder.tool(writes=True)
    def cancel_order(self, order_id: str) -> Result:
        return self._change(order_id, status="cancelled")

    @recorder.tool(writes=True)
    def refund_order(self, order_id: str) -> Result:
        return self._change(order_id, status="refunded")

    @recorder.tool(writes=True)
    def change_address(self, order_id: str, address: str) -> Result:
        return self._change(order_id, address=address)

    def _change(self, order_id: str, **changes: str) -> Result:
        self.orders[order_id].update(changes)
        return {"order_id": order_id, **changes}
