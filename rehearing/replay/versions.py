"""Resolving a configured version: reading its files, and giving it the key that identifies it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evidence_schema.codec import digest as digest_of
from evidence_schema.codec import hash_of, sorted_hash
from evidence_schema.messages import Message, RawTool
from evidence_schema.records import Decision, Session
from rehearing.config.settings import Config, Version
from rehearing.conversation.building import checked_tools
from rehearing.conversation.masking import Masker
from rehearing.errors import UserError
from rehearing.files import read_json, read_text
from rehearing.judge.rules import Rules
from rehearing.protocols.chat_form import TOKEN_LIMITS
from rehearing.replay.prompts import PromptFile
from rehearing.replay.server import same_model

# These do not change what a version answers. Its files count by their content.
_NOT_IDENTITY = {
    "api_key_env",
    "headers",
    "concurrency",
    "timeout",
    "price",
    "prompt_file",
    "prompt_version",
    "tools_file",
}
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")


@dataclass(frozen=True, kw_only=True)
class ResolvedVersion:
    """A version with its files read and its server known: what it sends in place of what was recorded."""

    name: str
    settings: Version
    prompt: str | None = None
    tools: list[RawTool] | None = None
    baseline_prompt: str | None = None  # the template that recorded prompts were made from
    least_resemblance: float = 0  # see `PromptFile`
    inferred: Mapping[str, list[RawTool]] = field(default_factory=dict)  # by agent
    code: str | None = None  # the hash of its agent's file

    @classmethod
    def of(cls, config: Config, name: str, version: Version) -> ResolvedVersion:
        mask = Masker(config.privacy).value

        def prompt(of: Version | None) -> str | None:
            # Masked as the recordings are, so that it matches them and its replays keep no secret.
            return mask(read_text(config.folder / of.prompt_file)) if of and of.prompt_file else None

        baseline = config.version(config.baseline) if config.baseline else None
        tools = None
        if version.tools_file:
            path = config.folder / version.tools_file
            data = mask(read_json(path))
            try:
                tools = checked_tools(data.get("tools") if isinstance(data, dict) else data)
            except UserError as error:
                raise UserError(f"{path}: {error}.") from None
        return cls(
            name=name,
            settings=version,
            prompt=prompt(version),
            tools=tools,
            baseline_prompt=prompt(baseline),
            code=_code_hash(config.folder, version),
        )

    @property
    def prompt_file(self) -> PromptFile | None:
        if self.prompt is None:
            return None
        return PromptFile(str(self.settings.prompt_file), self.prompt, self.baseline_prompt, self.least_resemblance)

    def key(self, digest: str | None) -> str:
        """All that identifies the version with those weights. Nothing stored under one key is used for another."""
        settings = self.settings.model_dump(mode="json", exclude=_NOT_IDENTITY, exclude_defaults=True)
        settings["omit"] = sorted(self.settings.omit)
        return sorted_hash([settings, digest, self.prompt, hash_of(self.tools), self.code])

    def key_in_format_1(self, digest: str | None, rules: Rules) -> str:
        """The key under which release 0.1.0 stored this version's references and unfinished runs."""
        v = self.settings
        own = hash_of([v.model, digest, v.base_url, self.prompt, self.tools, str(v.params), v.omit, v.agent])
        return hash_of([own, repr(rules)])

    def owns(self, decision: Decision) -> bool:
        return self.settings.agent in (None, decision.agent)

    def made(self, session: Session) -> bool:
        """Whether the recording is this version's own: its model, and its prompt and tools where it has them."""
        own = list(filter(self.owns, session.decisions))
        if not all(same_model(decision.model, self.settings.model) for decision in own):
            return False
        if self.tools is not None and any(decision.tools not in (None, self.tools) for decision in own):
            return False
        file = self.prompt_file
        return file is None or all(file.made(session.context(decision)) for decision in own)

    def with_prompt(self, history: Sequence[Message], session: Session) -> list[Message]:
        file = self.prompt_file
        return file.put_in(history, session) if file else list(history)

    def tools_for(self, decision: Decision) -> list[RawTool] | None:
        """The definitions that calls are held to. None where they are only inferred."""
        return decision.tools if self.tools is None else self.tools

    def request(self, decision: Decision, draw: int) -> dict[str, Any]:
        """A request but for its messages. A seed differs in each draw, or draws would be copies."""
        tools = self.tools_for(decision)
        tools = self.inferred.get(decision.agent or "") if tools is None else tools
        omitted = self.settings.omit + (() if tools else _ABOUT_TOOLS)
        recorded = decision.params
        if self.settings.params.keys() & TOKEN_LIMITS:  # or a recorded limit under its other name would win
            recorded = {k: v for k, v in recorded.items() if k not in TOKEN_LIMITS}
        params = {k: v for k, v in (recorded | self.settings.params).items() if k not in omitted}
        if type(params.get("seed")) is int and params["seed"] >= 0:  # -1 asks for a random one
            params["seed"] += draw
        return {"model": self.settings.model, **({"tools": tools} if tools else {}), **params}


def _code_hash(folder: Path, version: Version) -> str | None:
    """None for a version without code, or whose module lies outside the config's folder."""
    source = (version.callable or "").rpartition(":")[0]
    path = folder / (source if source.endswith(".py") else source.replace(".", "/") + ".py")
    return digest_of(path.read_bytes()) if source and path.is_file() else None
