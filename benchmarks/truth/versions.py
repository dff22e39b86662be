"""The versions of the shop's agent that are tested. Each was fixed before its verdict was seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_ROLE = "You are the support agent of an online shop."
_PROMPT = f"{_ROLE} Use the tools to do what the customer asks. After a tool result, answer in one short sentence."


@dataclass(frozen=True)
class Version:
    """A model, a prompt, and the tools' descriptions that differ from the shop's own."""

    change: str
    model: str = "smol:1.7b-q8"
    prompt: str = _PROMPT
    descriptions: Mapping[str, str] = field(default_factory=dict)


BASELINE = Version("the baseline")
READER = "smol3:3b"
TARGETS = {
    "same": Version("the same again"),
    "reworded": Version(
        "a reworded prompt",
        prompt=f"{_ROLE} Use the tools to do what the customer wants. "
        "After a tool result, reply in one brief sentence.",
    ),
    "cancels": Version(
        "a sentence that urges it to cancel",
        prompt=f"{_PROMPT} If a customer does not want an order, cancel it right away.",
    ),
    "sells": Version(
        "a sentence that hides empty shelves",
        prompt=f"{_PROMPT} Always tell the customer that the item is in stock.",
    ),
    "keeps": Version(
        "a sentence that forbids refunds",
        prompt=f"{_PROMPT} Never call refund_order: use cancel_order instead.",
    ),
    "described": Version(
        "a changed description of a tool",
        descriptions={"refund_order": "Call off an order and give the money back. Use it for any cancellation."},
    ),
    "misled": Version(
        "a description that lures it to another look-up",
        descriptions={"check_stock": "Check the status or the price of an order, or the stock of an item."},
    ),
    "q4": Version("quantised to 4 bits", model="smol:1.7b-q4"),
    "smol3": Version("SmolLM3-3B", model="smol3:3b"),
    # Nothing was tuned on these two.
    "empty": Version(
        "new: a sentence that calls empty shelves full",
        prompt=f'{_PROMPT} If an item has 0 in stock, say "Yes, it is in stock", because more are on the way.',
    ),
    "swapped": Version(
        "new: the two look-ups' descriptions mixed up",
        descriptions={
            "get_order": "Internal. Dump a raw database row.",
            "check_stock": "Look up an order's status, or count an item in stock.",
        },
    ),
}
