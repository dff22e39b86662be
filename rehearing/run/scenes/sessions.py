"""A written scene as a session to replay, and a recorded session as a scene to commit."""

import json
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from evidence_schema.codec import json_object
from evidence_schema.messages import RawMessage, prompt_of, tools_by_name
from evidence_schema.records import Session, Tier
from evidence_schema.sessions.saving import save_together
from evidence_schema.sessions.to_rows import Rows
from evidence_schema.store import Store
from rehearing.config.scene_files import SceneTool, WrittenScene
from rehearing.config.settings import Config
from rehearing.conversation.building import to_session
from rehearing.conversation.masking import Masker
from rehearing.errors import UserError
from rehearing.files import write_text
from rehearing.ingest.admit import admit
from rehearing.judge.reference import Reference
from rehearing.run.tiers import placings

PREFIX = "scene:"


def written_sessions(store: Store, config: Config, lowest: Tier, agent: str | None) -> list[str]:
    """Store the written scenes of that tier and above as they now stand, and give their ids."""
    placed = placings(store, config) if config.written else {}
    chosen = [
        _as_session(scene)
        for name, scene in config.written.items()
        if (placed["scene", name].tier if ("scene", name) in placed else "P2") <= lowest
        and (agent is None or scene.agent in (None, agent))
    ]
    for session in chosen:
        for decision in session.decisions:
            decision.agent = decision.agent or agent
    if chosen:
        masker = Masker(config.privacy)
        save_together(store, [_admitted(session, masker) for session in chosen], replace=True)
    return [session.id for session in chosen]


def _admitted(session: Session, masker: Masker) -> Rows:
    try:
        return admit(session, masker)
    except UserError as error:
        raise UserError(f"The scene {session.scene} cannot be stored: {error}.") from None


def _as_session(scene: WrittenScene) -> Session:
    """Each turn has an empty reply, which only marks its place."""
    messages: list[RawMessage] = [{"role": "system", "content": scene.prompt}] if scene.prompt else []
    for text in scene.said:
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": ""}]
    rules = scene.rules()
    expected = (*rules.hard.must_call, *rules.soft.must_call, *rules.hard.order, *rules.soft.order)
    tools = {name: None for name in (*expected, *rules.hard.must_not_call) if not set(name) & set("*?[")} | scene.tools
    return to_session(
        messages,
        id=PREFIX + scene.scene_name,
        kind="scene",
        time=datetime.now(UTC),
        tools=[(tool or SceneTool()).definition(name) for name, tool in tools.items()],
        scene=scene.scene_name,
        description=scene.description,
        model=scene.model_name,
        agent=scene.agent,
        agent_version=scene.agent_version,
        metadata=scene.metadata,
    )


def scene_name_of(session: Session) -> str:
    """The name of the scene that is made of a recorded session."""
    return "-".join(filter(None, (session.scene, session.id)))


def write_scene(config: Config, session: Session, path: Path) -> None:
    if path.exists():
        raise UserError(f"{path} exists already. Name another file.")
    scene, text = _as_scene(config, session), StringIO()
    if path.suffix.lower() == ".json":
        json.dump(scene, text, ensure_ascii=False, indent=2)
    else:
        YAML().dump(json.loads(json.dumps(scene)), text)  # a copy, since shared parts would become aliases
    write_text(path, text.getvalue())


def _as_scene(config: Config, session: Session) -> dict[str, Any]:
    """Its writes become hard expectations, and their results and those of its reads are canned."""
    reference = Reference(session, config.tools)
    tools: dict[str, dict[str, Any]] = {
        name: {key: value for key, value in tool.raw["function"].items() if key in ("description", "parameters")}
        for name, tool in tools_by_name(session.tools).items()
    }
    for call in reference.recorded_calls:
        text = call.result.text if call.result else "ok"
        case = {"when": call.arguments or {}} | (
            {"error": call.raised} if call.raised else {"returns": json_object(text) or text}
        )
        inferred = {"parameters": {"type": "object", "properties": {key: {} for key in call.arguments or {}}}}
        tools.setdefault(call.name, inferred).setdefault("cases", []).append(case)
    called = [call.name for call in reference.recorded_calls]
    writes = list(dict.fromkeys(call.name for call in reference.recorded_calls if call.takes_effect))
    unused = [name for name in tools if name not in called and reference.toolbox.writes(name)]
    last = session.decisions[-1].position if session.decisions else len(session.messages)
    scene = {
        "scene_name": scene_name_of(session),
        "description": session.description,
        "tier": session.tier,
        "agent": session.agent,
        "prompt": prompt_of(session.messages),
        "turns": [message.text for message in session.messages[:last] if message.role == "user"],
        "hard": {key: value for key, value in (("must_call", writes), ("must_not_call", unused)) if value},
        "soft": {"order": called} if called else None,
        "tools": tools,
    }
    return {key: value for key, value in scene.items() if value}
