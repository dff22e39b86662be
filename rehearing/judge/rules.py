"""What the user has told the judge about tools, their arguments and scenes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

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
    rubric: tuple[str, ...] = ()  # sentences that the reader holds the conversation to
    check: str | None = None  # the user's own function, as `file.py:function`
    max_calls: int | None = None
    max_tokens: int | None = None
    max_latency_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Canned(_Closed):
    """What a tool answers in a written scene, when the call has these arguments."""

    tool: str
    when: Mapping[str, Any] = field(default_factory=dict)
    returns: Any = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Scene(_Closed):
    tier: Literal["P0", "P1", "P2"] | None = None
    description: str | None = None
    hard: Expectations = Expectations()
    soft: Expectations = Expectations()
    canned: tuple[Canned, ...] = ()

    def joined(self, written: Scene | None) -> Scene:
        """The config's scene on top of the one of that name in a file."""
        if written is None:
            return self
        hard, soft = _joined(self.hard, written.hard), _joined(self.soft, written.soft)
        return replace(written, tier=self.tier or written.tier, hard=hard, soft=soft)


def _joined(own: Expectations, written: Expectations) -> Expectations:
    pairs = {name: (value, getattr(written, name)) for name, value in vars(own).items()}
    adds_up = ("must_call", "must_not_call", "reply_contains", "reply_excludes", "rubric")
    return Expectations(**{k: a + b if k in adds_up else b if a in (None, ()) else a for k, (a, b) in pairs.items()})
