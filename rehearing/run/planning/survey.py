"""Completing a plan with what only its sessions, and earlier runs, can tell."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate

from evidence_schema.codec import json_object, storable, to_text
from evidence_schema.messages import RawTool
from evidence_schema.records import Session
from evidence_schema.runs.history import latest_breaks, still_broken
from evidence_schema.runs.logs import find_runs
from evidence_schema.sessions import candidates
from evidence_schema.sessions.loading import load_sessions
from evidence_schema.store import Store
from rehearing.config.settings import Config
from rehearing.judge.reference import declarations
from rehearing.judge.toolbox import Toolbox
from rehearing.replay.inference import inferred_tools
from rehearing.replay.truncation import estimated_tokens, message_tokens
from rehearing.replay.versions import ResolvedVersion
from rehearing.run import stored
from rehearing.run.plan import Change, Plan
from rehearing.run.planning.changes import changes
from rehearing.run.planning.overrides import (
    PROMPTS_COMPARED,
    check_overrides,
    check_placeholders,
    compared_sessions,
    least_resemblance,
)

_INFER_FROM = 300  # sessions for each tool


def surveyed(
    plan: Plan, ids: list[str], config: Config, store: Store, baseline: ResolvedVersion | None, target: ResolvedVersion
) -> Plan:
    """The sessions are read once, a few at a time."""
    versions = [version for version in (baseline, target) if version]
    compared = compared_sessions(store, ids, versions)
    least = max(least_resemblance(version, plan.agent, compared) for version in versions)
    baseline, target = baseline and replace(baseline, least_resemblance=least), replace(target, least_resemblance=least)
    sizes, older, guessed = {}, [], {}
    examples: list[Session] = []
    agents: set[str] = set()
    without_tools: Counter[str] = Counter()  # decisions, by agent
    writing: set[str] = set()
    shortest_with: dict[str, str] = {}  # by tool
    tokens = output_tokens = 0
    for session in load_sessions(store, ids):
        own = [decision for decision in session.decisions if plan.agent in (None, decision.agent)]
        sizes[session.id] = len(own)
        agents.update(decision.agent or "" for decision in own)
        without_tools.update(decision.agent or "" for decision in own if decision.tools is None)
        older += [session.id] if baseline and session.kind != "scene" and not baseline.made(session) else []
        examples += [session] if len(examples) < PROMPTS_COMPARED else []
        toolbox = Toolbox(config.tools, target.tools or session.tools, declarations(session))
        calls = [call for decision in own for call in decision.output.calls]
        for name in {call.name for call in calls}:
            shortest_with[name] = min(shortest_with.get(name, session.id), session.id, key=sizes.__getitem__)
            if toolbox.declaration(name) is None:
                guessed[storable(name)] = "write" if toolbox.writes(name) else "read"
        if any(toolbox.writes(call.name, json_object(call.arguments)) for call in calls):
            writing.add(session.id)
        output_tokens += sum(message_tokens(decision.output) for decision in own)
        before = [0, *accumulate(map(message_tokens, session.messages))]
        tokens += sum(before[d.position] for d in own) + len(own) * estimated_tokens(to_text(session.tools or ""))
        for resolved in filter(None, (baseline, target)):
            check_placeholders(resolved, session)
    for resolved in filter(None, (baseline, target)):
        check_overrides(resolved, agents, ids, compared)
    inferred = {agent: tools for agent in sorted(without_tools) if (tools := _inferred(store, agent))}
    tokens += sum(without_tools[agent] * estimated_tokens(to_text(tools)) for agent, tools in inferred.items())
    breaks = latest_breaks(store, list(sizes))
    still = set(still_broken(store, target.name, plan.started)) if breaks else set()
    broken = {key: runs[target.name] for key, runs in breaks.items() if key in still}
    return replace(
        plan,
        sessions=sizes,
        # Failing last time says most, then having failed with any target. Sessions with the same tool tend to fail
        # together, so the shortest for each tool comes next, and then those that write.
        risks=_ranked(broken, breaks, set(shortest_with.values()), writing),
        broken=broken,
        output_tokens=output_tokens,
        older=tuple(older),
        least_resemblance=least,
        cap=config.max_requests or max(1000, 10 * sum(sizes.values())),
        tokens=tokens,
        inferred=inferred,
        guessed=dict(sorted(guessed.items())),
        changes=(*_new_weights(store, plan), *changes(baseline, target, examples, config.privacy)),
    )


def _ranked(*signs: Collection[str]) -> dict[str, int]:
    """A number for each session that has any of the signs. Each sign outweighs all later ones together."""
    keys = sorted({key for sign in signs for key in sign})
    return {key: sum(2**weight for weight, sign in enumerate(reversed(signs)) if key in sign) for key in keys}


def _inferred(store: Store, agent: str) -> list[RawTool]:
    """From all of that agent's calls; in a large store, from some hundred sessions for each tool."""
    seen: dict[str, int] = defaultdict(int)
    ids: list[str] = []
    for stratum in candidates.strata(store):
        if stratum.agents == [agent] and any(seen[tool] < _INFER_FROM for tool in stratum.tools):
            found = candidates.window(store, stratum.key, None, 0, _INFER_FROM // 3)
            ids += found
            for tool in stratum.tools:
                seen[tool] += len(found)
    return inferred_tools(candidates.calls_in(store, ids))


def _new_weights(store: Store, plan: Plan) -> list[Change]:
    """A tag that points at other weights than it did in the last run that used it."""
    versions = {planned.model: planned for planned in (plan.baseline, plan.target) if planned and planned.digest}
    found = []
    for run in find_runs(store, limit=20, finished=True, with_scratch=plan.is_scratch) if versions else ():
        earlier = stored.PLAN.read(run.plan)
        for was in (earlier.baseline, earlier.target):
            if was and was.digest and was.model in versions and versions[was.model].configured == was.configured:
                now = versions.pop(was.model)
                if now.digest != was.digest:
                    old, new = (f"{now.model}@{str(digest)[:12]}" for digest in (was.digest, now.digest))
                    found.append(Change(what="weights", baseline=old, target=new))
    return found
