"""What the user has told the judge about tools, their arguments and scenes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Policy = Literal["default", "strict"]


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    tolerance: float


ArgumentRule = Literal["ignore", "exact", "text", "unordered"] | Tolerance


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Tool names may be shell-style patterns, such as `get_*`."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    refusals: tuple[str, ...] | None = None  # regular expressions; None for the usual forms
    arguments: Mapping[str, Mapping[str, ArgumentRule]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Expectations:
    must_call: tuple[str, ...] = ()
    must_not_call: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    reply_contains: tuple[str, ...] = ()
    reply_excludes: tuple[str, ...] = ()
    max_calls: int | None = None
    max_tokens: int | None = None
    max_latency_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Scene:
    tier: Literal["P0", "P1", "P2"] | None = None
    description: str | None = None
    hard: Expectations = Expectations()
    soft: Expectations = Expectations()
