"""What the user has told the judge about tools, their arguments and scenes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

Policy = Literal["default", "strict"]


class _Closed:
    """Makes Pydantic refuse a misspelt key in the config, without the judge importing it."""

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}


@dataclass(frozen=True, kw_only=True)
class Tolerance(_Closed):
    tolerance: float


ArgumentRule = Literal["ignore", "exact", "text", "unordered"] | Tolerance


@dataclass(frozen=True, kw_only=True)
class Rules(_Closed):
    """Tool names may be shell-style patterns, such as `get_*`."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    refusals: tuple[str, ...] | None = None  # regular expressions; None for the usual forms
    arguments: Mapping[str, Mapping[str, ArgumentRule]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Expectations(_Closed):
    must_call: tuple[str, ...] = ()
    must_not_call: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    reply_contains: tuple[str, ...] = ()
    reply_excludes: tuple[str, ...] = ()
    max_calls: int | None = None
    max_tokens: int | None = None
    max_latency_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Scene(_Closed):
    tier: Literal["P0", "P1", "P2"] | None = None
    description: str | None = None
    hard: Expectations = Expectations()
    soft: Expectations = Expectations()
