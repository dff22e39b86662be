"""A span as every trace format is read into, and the ways of looking into its attributes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from rehearing.ingest.importers.times import to_time
from rehearing.protocols.chat_form import Json

Kind = Literal["model", "tool", "agent", "other"]

TRACE = "(trace)"  # the id of a span that holds only what an export says of its whole trace
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "ai.operationId", "llm.request.type"),
    *("traceloop.span.kind", "langsmith.span.kind", "langfuse.observation.type"),
)
_WORDS: dict[Kind, str] = {
    "model": "llm chat completion text_completion generate_content generation dogenerate dostream",
    "tool": "tool execute_tool toolcall",
    "agent": "agent invoke_agent",
    "other": "chain embedding embeddings retriever reranker rerank create_agent generatetext streamtext doembed",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_MODEL_CONTENT = ("gen_ai.input.messages", "gen_ai.prompt.0.", "llm.input_messages.", "gcp.vertex.agent.llm_request")


class SpanEvent(NamedTuple):
    """An event of a span, or a log record that names the span."""

    time: int  # nanoseconds from 1970, or 0
    name: str
    members: Json


@dataclass(kw_only=True, slots=True, eq=False)
class Span:
    """One step of a trace. Other formats' members stand in `attributes` under OpenInference's or the GenAI names."""

    trace: str
    id: str
    parent: str = ""
    name: str = ""
    start: int | None = None  # nanoseconds from 1970
    end: int | None = None
    attributes: Json = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)
    label: str = ""  # the kind that the export itself gives it
    error: str | None = None
    dropped: int = 0
    dropped_events: int = 0
    is_log: bool = False  # it only brings events for the span of its id
    is_downloaded: bool = False  # from a service that gives one trace at a time, so a session may come in parts

    @property
    def time(self) -> datetime | None:
        """When it started."""
        return _EPOCH + timedelta(microseconds=self.start // 1000) if self.start else None

    @property
    def latency_ms(self) -> int | None:
        """How long it took."""
        return round((self.end - self.start) / 1e6) if self.start and self.end and self.end >= self.start else None

    def first(self, *keys: str) -> Any:
        """The value of the first of these attributes that has one."""
        return next((self.attributes[key] for key in keys if self.attributes.get(key) not in (None, "")), None)

    def text(self, *keys: str) -> str | None:
        """The same, as text."""
        value = self.first(*keys)
        return None if value is None else str(value)

    def under(self, prefix: str) -> Json:
        """The attributes whose names start so, by the rest of their names."""
        return {key.removeprefix(prefix): value for key, value in self.attributes.items() if key.startswith(prefix)}

    def kind(self) -> Kind:
        """What it stands for."""
        if self.name.startswith("handoff"):
            return "other"  # marked as a tool's in the Agents SDK's traces, though none ran
        for word in (*(self.attributes.get(key) for key in _KIND_KEYS), self.label):
            if word and (kind := _KINDS.get(str(word).lower().rpartition(".")[2])):
                return kind
        if self.first("gen_ai.tool.name", "tool.name") or self.name.startswith("ai.toolCall"):
            return "tool"
        return "model" if any(key.startswith(_MODEL_CONTENT) for key in self.attributes) else "other"

    def indexed(self, prefix: str) -> tuple[list[Json], bool]:
        """The objects flattened under `prefix.N.`, and whether an index is skipped at any depth."""
        tree: Json = {}
        for key, value in self.under(prefix + ".").items():
            *path, last = key.split(".")
            if path and path[0].isdecimal():
                node = tree
                for step in path:
                    if not isinstance(node.get(step), dict):
                        node[step] = {}
                    node = node[step]
                node.setdefault(last, value)
        gaps: list[bool] = []
        return _listed(tree, gaps) or [], any(gaps)


def _listed(node: Any, gaps: list[bool]) -> Any:
    if not isinstance(node, dict) or not node:
        return node
    if not all(key.isdecimal() for key in node):
        return {key: _listed(value, gaps) for key, value in node.items()}
    keys = sorted(node, key=int)
    gaps.append(int(keys[-1]) != len(keys) - 1)
    return [_listed(node[key], gaps) for key in keys]


def whole_number(value: Any) -> int | None:
    """A count or a time, which OTLP writes as text. 0 means unset."""
    try:
        number = int(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if 0 < number < 2**63 else None


def nanoseconds(time: Any) -> int | None:
    """A time in any spelling, as spans count it."""
    return (to_time(time) - _EPOCH) // timedelta(microseconds=1) * 1000 if time else None
