"""Planning a run: its targets, their samples, and all that must be right before a model is asked."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, islice

from evidence_schema import candidates
from evidence_schema.codec import hash_of, storable, to_text
from evidence_schema.history import still_broken
from evidence_schema.loading import load_sessions
from evidence_schema.messages import Tool, calls_of, prompt_of
from evidence_schema.records import Session
from evidence_schema.runs import Run, find_runs, start_runs
from evidence_schema.store import Store
from rehearing.agent.process import interpreter
from rehearing.config import Config
from rehearing.errors import UserError
from rehearing.judge.reference import declarations
from rehearing.judge.toolbox import Toolbox
from rehearing.lookup import recorded_id
from rehearing.plain import from_plain, to_plain
from rehearing.replay import prompts
from rehearing.replay.contender import Contender
from rehearing.replay.endpoint import Connect, Endpoint
from rehearing.replay.faults import Fault
from rehearing.replay.inference import inferred_tools
from rehearing.replay.server import Server, probe
from rehearing.replay.truncation import estimated_tokens, history_tokens
from rehearing.run.changes import changes
from rehearing.run.plan import Change, Party, Plan, Request
from rehearing.sampling import Gate, Sample, Sampler
from rehearing.scenes.sessions import PREFIX, is_written, written_sessions
from rehearing.templates import Prompt, families, first_difference

_SHOWN_LEFT_OUT = 20
_INFER_FROM = 300  # sessions for each tool
_PROMPTS_COMPARED = 100


def contenders(config: Config, request: Request) -> dict[str, Contender]:
    """The targets, by their names in the config. Raises for anything in the config that would stop the run."""
    names = request.targets or (() if request.model else config.targets) or (config.baseline,)
    found = {}
    for name in names:
        if name is None:
            raise UserError(f"{config.path} names no version to test. `rehearing init` writes a config.")
        version = config.version(name)
        if version.base_url is None:
            raise UserError(f"{config.path}: versions.{name} has no `base_url`, so it cannot be asked.")
        interpreter(config, version)
        label = f"{name}+{request.model}" if request.model else name
        found[name] = Contender.of(config, label, version.model_copy(update={"model": request.model or version.model}))
    return found


def plan_run(
    config: Config, store: Store, request: Request, gate: Gate, run_id: str, connect: Connect = Endpoint
) -> list[Plan]:
    seed = secrets.randbelow(2**31) if request.seed is None else request.seed
    baseline = Contender.of(config, config.baseline, config.version(config.baseline)) if config.baseline else None
    base = _party(config, baseline, baseline.name, connect) if baseline else None
    started = datetime.now(UTC)
    samples: dict[str | None, Sample] = {}
    plans: list[Plan] = []
    targets = contenders(config, request)
    broken = [key for target in targets.values() for key in still_broken(store, target.name, started)]
    broken = [key for key in broken if not key.startswith(PREFIX)]
    for name, target in targets.items():
        agent = target.version.agent or (baseline.version.agent if baseline else None)
        if agent not in samples:
            samples[agent] = _sample(store, Sampler(store, config, gate, agent), request, seed, broken)
        sample = samples[agent]
        written = written_sessions(store, config, request.tier, agent)
        written = [key for key in written if not request.sessions or key in request.sessions]
        party = base if base and base.name == target.name else _party(config, target, name, connect)
        is_own_code = base is party and target.version.callable is not None
        plan = Plan(
            regression_id=f"{run_id}-{len(plans) + 1}" if plans else run_id,
            run_id=run_id,
            started=started,
            target=party,
            baseline=replace(party, name=f"{party.name} without its code", without_code=True) if is_own_code else base,
            policy=config.policy,
            seed=seed,
            selection="named" if request.sessions else "all" if request.everything else request.tier,
            sessions={},
            left_out=len(sample.left_out),
            left_out_reasons={k: "; ".join(v) for k, v in islice(sample.left_out.items(), _SHOWN_LEFT_OUT)},
            cap=0,
            agent=agent,
        )
        plans.append(_surveyed(plan, written + sample.sessions, config, store, baseline, target))
    return plans


def store_plans(store: Store, plans: Sequence[Plan]) -> None:
    start_runs(
        store,
        [
            Run(
                regression_id=p.regression_id,
                run_id=p.run_id,
                target_version=p.target.name,
                selection=p.selection,
                started_at=p.started,
                plan=to_plain(p),
            )
            for p in plans
        ],
    )


def version_key(config: Config, contender: Contender, digest: str | None) -> str:
    """With the judge's rules, since what a stored draw showed depends on them."""
    return hash_of([contender.key(digest), repr(config.tools)])


def check_unchanged(config: Config, plan: Plan) -> None:
    """Half a run on one version and half on another would be a verdict on neither."""
    for party in filter(None, (plan.baseline, plan.target)):
        contender = Contender.of(config, party.name, party.version(config))
        digest = _party(config, contender, party.configured, Endpoint).digest if party.digest else None
        if version_key(config, contender, digest or party.digest) != party.key:
            raise UserError(f"{party.name} or [tools] has changed since run {plan.run_id} began. Start a new run.")


def _sample(store: Store, sampler: Sampler, request: Request, seed: int, broken: list[str]) -> Sample:
    if request.sessions:
        return sampler.named([recorded_id(store, given) for given in request.sessions if not given.startswith(PREFIX)])
    return (
        sampler.everything() if request.everything else sampler.by_tier(request.tier, seed, datetime.now(UTC), broken)
    )


def _party(config: Config, contender: Contender, configured: str, connect: Connect) -> Party:
    version, server = contender.version, Server()
    if version.base_url:
        with closing(connect(version, 1)) as endpoint:
            server = probe(endpoint)
    return Party(
        name=contender.name,
        configured=configured,
        model=version.model,
        key=version_key(config, contender, server.digest),
        prompt_version=version.prompt_version,
        server=server.kind,
        concurrency=server.concurrency,
        digest=server.digest,
        context=server.context,
        askable=version.base_url is not None,
    )


def _surveyed(
    plan: Plan, ids: list[str], config: Config, store: Store, baseline: Contender | None, target: Contender
) -> Plan:
    """The plan with what only the sessions themselves can tell. They are read once, a few at a time."""
    sizes, older, guessed = {}, [], {}
    examples: list[Session] = []
    agents: set[str] = set()
    without_tools: set[str] = set()
    tokens = 0
    for session in load_sessions(store, ids):
        own = [decision for decision in session.decisions if plan.agent in (None, decision.agent)]
        sizes[session.id] = len(own)
        agents.update(decision.agent or "" for decision in own)
        without_tools.update(decision.agent or "" for decision in own if decision.tools is None)
        older += [session.id] if baseline and not is_written(session) and not baseline.made(session) else []
        examples += [session] if len(examples) < _PROMPTS_COMPARED else []
        toolbox = Toolbox(config.tools, target.tools or session.tools, declarations(session))
        for name in {call["function"]["name"] for d in own for call in calls_of(session.messages[d.position])}:
            if toolbox.declaration(name) is None:
                guessed[storable(name)] = "write" if toolbox.writes(name) else "read"
        before = [0, *accumulate(history_tokens([message]) for message in session.messages)]
        tokens += sum(before[d.position] for d in own) + len(own) * estimated_tokens(to_text(session.tools or ""))
        for contender in filter(None, (baseline, target)):
            _check_placeholders(contender, session)
    for contender in filter(None, (baseline, target)):
        _check_overrides(contender, agents, examples, store)
    return replace(
        plan,
        sessions=sizes,
        older=tuple(older),
        cap=config.max_requests or max(1000, 10 * sum(sizes.values())),
        tokens=tokens,
        inferred={agent: tools for agent in sorted(without_tools) if (tools := _inferred(store, agent))},
        guessed=dict(sorted(guessed.items())),
        changes=(*_new_weights(store, plan), *changes(baseline, target, examples)),
    )


def _check_placeholders(contender: Contender, session: Session) -> None:
    own = (step for step, decision in enumerate(session.decisions) if contender.owns(decision))
    try:
        for step in islice(own, 1 if contender.prompt else 0):
            contender.with_prompt(session.context(step), session)
    except Fault as fault:
        raise UserError(str(fault)) from None


def _check_overrides(contender: Contender, agents: set[str], examples: list[Session], store: Store) -> None:
    version = contender.version
    if len(agents) > 1 and not version.agent and (version.prompt_file or version.tools_file):
        raise UserError(
            f"versions.{contender.name} replaces a prompt or tools, but the sample has several agents "
            f"({', '.join(sorted(agent or 'unnamed' for agent in agents))}). Say whose they are with `agent`."
        )
    if contender.prompt is None or not examples:
        return
    recent = load_sessions(store, [key for key, _ in candidates.newest(store, _PROMPTS_COMPARED)])
    seen: dict[str, Prompt] = {}
    for session in {each.id: each for each in (*examples, *recent)}.values():
        step = next(
            (i for i, d in enumerate(session.decisions) if contender.owns(d) and (d.agent or "") in agents),
            None,
        )
        if step is not None and (text := prompt_of(session.context(step))):
            seen[text] = Prompt(seen.get(text, Prompt(0)).sessions + 1, to_text(session.metadata))
    sampled = {prompt_of(s.context(step)) for s in examples for step in range(len(s.decisions))}
    for family in families(seen):
        if (
            len(family) > 1
            and sampled.intersection(family)
            and not prompts.has_placeholders(contender.prompt, family[0])
        ):
            one, other = first_difference(family[0], family[1])
            raise UserError(
                f"{version.prompt_file} is static, but the recorded prompt is a template: one session has "
                f"{one!r} where another has {other!r}. Replay would erase those values. Put a placeholder "
                "such as {{today}} in the file. It is filled from each session's metadata, or from the recorded "
                "prompt if the baseline's `prompt_file` has the same placeholder."
            )


def _inferred(store: Store, agent: str) -> list[Tool]:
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
    parties = {party.model: party for party in (plan.baseline, plan.target) if party and party.digest}
    found = []
    for run in find_runs(store, limit=20, finished=True) if parties else ():
        earlier = from_plain(Plan, run.plan)
        for was in (earlier.baseline, earlier.target):
            if was and was.digest and was.model in parties and parties[was.model].configured == was.configured:
                now = parties.pop(was.model)
                if now.digest != was.digest:
                    old, new = (f"{now.model}@{str(digest)[:12]}" for digest in (was.digest, now.digest))
                    found.append(Change(what="weights", baseline=old, target=new))
    return found
