"""Scene files, in JSON or YAML: what the user says, what the tools answer, and what is expected."""

from dataclasses import replace
from glob import escape, glob
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from evidence_schema.records import Tier
from rehearing.config.scene_data import read_data
from rehearing.config.validation import validated
from rehearing.errors import UserError
from rehearing.judge.rules import Canned, Expectations, Scene

SUFFIXES = (".json", ".yaml", ".yml")
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


class Case(_Part):
    when: dict[str, Any] = {}
    returns: Any = None
    error: str | None = None


class SceneTool(_Part):
    description: str | None = None
    parameters: dict[str, Any] = {}
    returns: Any = None
    error: str | None = None
    cases: tuple[Case, ...] = ()

    def definition(self, name: str) -> dict[str, Any]:
        schema = self.parameters
        if schema.get("type") != "object":  # the short form: each argument with its type, and all required
            properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in schema.items()}
            schema = {"type": "object", "properties": properties, "required": list(schema)}
        about = {"description": self.description} if self.description else {}
        return {"type": "function", "function": {"name": name, **about, "parameters": schema}}


class WrittenScene(_Part):
    scene_name: str = Field(min_length=1, max_length=150)
    init_input: str | None = None
    turns: Texts = ()
    description: str | None = None
    tier: Tier | None = None
    prompt: str | None = None
    metadata: dict[str, Any] = {}
    tools: dict[str, SceneTool | None] = {}
    expected_tool_sequence: Texts = ()
    expected_final_contains: Texts = ()
    hard: Expectations = Expectations()
    soft: Expectations = Expectations()
    agent: str | None = None
    agent_version: str | None = None
    model_name: str | None = None

    @model_validator(mode="after")
    def _check_input(self) -> WrittenScene:
        if not self.said or not all(text.strip() for text in self.said):
            raise ValueError("say what the user writes, with `init_input` or `turns`")
        return self

    @property
    def said(self) -> tuple[str, ...]:
        return self.turns if self.init_input is None else (self.init_input, *self.turns)

    def rules(self) -> Scene:
        """Of an expected sequence, the tools are a hard expectation and their order a soft one."""
        sequence = tuple(name.strip() for name in self.expected_tool_sequence)
        canned = []
        for name, tool in self.tools.items():
            cases = tool.cases if tool else ()
            canned += [Canned(tool=name, when=c.when, returns=c.returns, error=c.error) for c in cases]
            if tool and tool.model_fields_set & {"returns", "error"}:
                canned.append(Canned(tool=name, when={}, returns=tool.returns, error=tool.error))
        return Scene(
            tier=self.tier,
            description=self.description,
            hard=replace(
                self.hard,
                must_call=tuple(dict.fromkeys(self.hard.must_call + sequence)),
                reply_contains=self.hard.reply_contains + self.expected_final_contains,
            ),
            soft=replace(self.soft, order=self.soft.order or (sequence if sequence[1:] else ())),
            canned=tuple(canned),
        )


def read_scenes(path: Path) -> list[WrittenScene]:
    data = read_data(path)
    data = data["scenes"] if isinstance(data, dict) and data.keys() == {"scenes"} else data
    if not data or not isinstance(data, list | dict):
        raise UserError(f"{path} holds no scene. It must be one scene, or a list of them.")
    scenes = data if isinstance(data, list) else [data]
    return [validated(WrittenScene, scene, f"{path}, scene {number}") for number, scene in enumerate(scenes, 1)]


def scenes_under(folder: Path, patterns: tuple[str, ...]) -> dict[str, WrittenScene]:
    found: dict[str, WrittenScene] = {}
    homes: dict[str, Path] = {}
    paths = {Path(p) for pattern in patterns for p in glob(str(Path(escape(str(folder)), pattern)), recursive=True)}  # noqa: PTH207
    for path in sorted(path for path in paths if path.suffix.lower() in SUFFIXES):
        for scene in read_scenes(path):
            if scene.scene_name in found:
                raise UserError(f"{path}: the scene {scene.scene_name!r} is in {homes[scene.scene_name]} already.")
            found[scene.scene_name], homes[scene.scene_name] = scene, path
    return found
