"""Counting what one request took."""

from collections.abc import Sequence

from evidence_schema.runs.spending import Spent
from rehearing.replay.replies import Reply
from rehearing.replay.truncation import BYTES_PER_TOKEN, message_tokens


def spent_on(replies: Sequence[Reply]) -> Spent:
    """The tokens and the time of a request that was answered. Tokens that the server does not tell are estimated."""
    sent = replies[0].input_tokens
    if sent is None:
        sent = round(replies[0].request_bytes / BYTES_PER_TOKEN)
    received = sum(message_tokens(r.message) if r.output_tokens is None else r.output_tokens for r in replies)
    return Spent(0, sent, received, replies[0].latency_ms or 0)
