"""What kind of server an endpoint is, and what it tells of a model."""

from dataclasses import dataclass
from typing import Any

from evidence_schema.codec import hash_of
from rehearing.replay.endpoint import Endpoint

# Ollama has one slot by default, and sessions that take turns on it lose its prefix cache.
_CONCURRENCY = {"ollama": 1, "llama.cpp": 1, "vllm": 32, "other": 8}


@dataclass(frozen=True, slots=True)
class Server:
    kind: str = "other"
    concurrency: int = _CONCURRENCY["other"]
    models: tuple[str, ...] = ()
    digest: str | None = None  # the identity of the weights, Ollama's own, else a hash of what the server tells of them
    context: int | None = None


def same_model(a: str | None, b: str | None) -> bool:
    return (a or "").lower().removesuffix(":latest") == (b or "").lower().removesuffix(":latest")


def probe(endpoint: Endpoint) -> Server:
    model = endpoint.version.model
    listed = _entries(endpoint.get("/models"), "data")
    entry = next((e for e in listed if same_model(str(e.get("id")), model)), listed[0] if listed else {})
    kind, digest, context, slots = "other", None, None, None
    if entry.get("owned_by") == "llamacpp":
        props, meta = endpoint.get("/props", root=True), entry.get("meta")
        kind, slots = "llama.cpp", _count(props, "total_slots")
        context = _count(meta, "n_ctx") or _count(props.get("default_generation_settings"), "n_ctx")
        # It answers under any name. A router's entries have a `status`, and no size until they are loaded.
        if "status" not in entry and (size := _count(meta, "size")):
            digest = hash_of([entry.get("id"), size, _count(meta, "n_params")])
    elif "max_model_len" in entry:
        kind, context = "vllm", _count(entry, "max_model_len")
        digest = hash_of(entry["root"]) if entry.get("root") else None  # the weights behind a served name
    elif tags := _entries(endpoint.get("/api/tags", root=True), "models"):
        kind, digest = "ollama", _named(tags, model).get("digest")
    concurrency = endpoint.version.concurrency or slots or _CONCURRENCY[kind]
    return Server(kind, concurrency, tuple(str(e.get("id")) for e in listed), digest and str(digest), context)


def loaded_context(endpoint: Endpoint) -> int | None:
    """Ollama tells the context in use only once the model is loaded."""
    running = _entries(endpoint.get("/api/ps", root=True), "models")
    return _count(_named(running, endpoint.version.model), "context_length")


def _entries(body: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = body.get(key)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _named(entries: list[dict[str, Any]], model: str) -> dict[str, Any]:
    return next((e for e in entries if same_model(str(e.get("name") or e.get("model")), model)), {})


def _count(entry: Any, key: str) -> int | None:
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if type(value) is int and value > 0 else None
