"""What a page shows, as its script reads it. `document` spells each field in camel case, and leaves out None."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evidence_schema.runs.reviews import Review
from rehearing.judge.codes import Level
from rehearing.judge.findings import RANK, Count, Finding, clipped
from rehearing.judge.outcome import Cause
from rehearing.judge.reading.questions import Judgment
from rehearing.judge.results import Result
from rehearing.report.blame import blame_lines
from rehearing.report.escaping import printable
from rehearing.report.page.pairing import Origin
from rehearing.run.plan import Change, Summary
from rehearing.run.review.queue import item_id

_MOST_CAUSES = 200


@dataclass(frozen=True, slots=True)
class CallView:
    """A call, with the path and the JSON of each value in its arguments."""

    name: str
    fields: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class MessageView:
    """One message. Other views name it by its place in `Page.messages`."""

    role: str
    text: str
    reasoning: str | None
    calls: list[CallView] | None


@dataclass(frozen=True, slots=True)
class Counterpart:
    """The other side's call that a call is held against."""

    step: int
    said: int
    slot: int


@dataclass(frozen=True, kw_only=True, slots=True)
class StepView:
    """One side's step."""

    number: int
    turn: int
    heard: list[int]  # the user's messages just before it
    said: int
    results: list[int]  # one for each call; -1 for none
    writes: list[int]  # which of its calls write
    refused: list[int]
    facing: list[Counterpart | None] | None  # in a diff, one for each call
    saw: int  # the last link of its history, in `Page.links`
    ms: int | None
    tokens: int | None


@dataclass(frozen=True, slots=True)
class StepRow:
    """The reference's step and the target's, opposite each other."""

    was: StepView | None
    now: StepView | None


@dataclass(frozen=True, slots=True)
class DrawsView:
    """The fresh draws that went one way."""

    start: int
    side: str
    shows: bool
    said: tuple[int, ...]
    count: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Comparison:
    """One session side by side."""

    in_step: bool
    rows: list[StepRow]
    places: list[int]  # each finding's row; -1 for none
    steps_left_out: int
    draws: list[DrawsView]


@dataclass(frozen=True, slots=True)
class JudgmentView:
    """A question to the reader, with its labelled texts and the answer, or else why there is none."""

    question: str
    texts: list[tuple[str, str]]
    answer: str | None
    problem: str | None

    @classmethod
    def of(cls, judgment: Judgment) -> JudgmentView:
        """The whole judgment."""
        return cls(judgment.question.topic.wording, judgment.question.labelled, judgment.answer, judgment.problem)


@dataclass(frozen=True, slots=True)
class ReviewView:
    """What a person decided about a session."""

    choice: str
    who: str
    when: str
    why: str | None

    @classmethod
    def of(cls, review: Review) -> ReviewView:
        """The review, dated to the day."""
        return cls(review.choice, review.reviewer, f"{review.reviewed_at:%Y-%m-%d}", review.reason)


@dataclass(frozen=True, slots=True)
class FindingView:
    """A finding. Where only a session's worst is listed, it has just a level and a message."""

    level: Level
    message: str
    code: str | None = None
    standing: str | None = None
    target_draws: Count | None = None
    baseline_draws: Count | None = None
    origin: Origin | None = None
    judgments: list[JudgmentView] | None = None

    @classmethod
    def of(cls, found: Finding, origin: Origin | None) -> FindingView:
        """The whole finding."""
        draws, judgments = (found.target_draws, found.baseline_draws), list(map(JudgmentView.of, found.judgments))
        return cls(found.level, found.message, found.code, found.standing, *draws, origin, judgments or None)


@dataclass(kw_only=True, slots=True)
class SessionRow:
    """A session in the list. One that fits the page's budget later gets its comparison and all its findings."""

    id: str
    verdict: str
    scene: str | None
    tags: list[str]
    findings: list[FindingView]
    finding_count: int
    tokens: tuple[int | None, int | None]  # the baseline's and the target's
    ms: tuple[int | None, int | None]
    command: str
    past: str | None  # for each of `Target.runs`, its verdict's first letter, or `a` for a pass by acceptance
    against: str | None  # in a diff, the session that it was compared with
    reviews: list[ReviewView] | None = None
    comparison: Comparison | None = None
    gone: bool | None = None  # the store no longer has its steps

    @classmethod
    def of(
        cls,
        result: Result,
        command: Sequence[str],
        tags: Sequence[str] = (),
        past: str | None = None,
        against: str | None = None,
    ) -> SessionRow:
        """The row, with the session's worst finding alone. `command` is the one that reproduces it."""
        is_noise = result.verdict == "pass" and any(f.standing in ("noise", "unsteady") for f in result.findings)
        return cls(
            id=result.session_id,
            verdict=result.verdict,
            scene=result.scene and clipped(result.scene),
            tags=[*(tag for tag, holds in (("better", result.is_better), ("within noise", is_noise)) if holds), *tags],
            findings=[FindingView(found.level, clipped(found.message, 300)) for found in result.findings[:1]],
            finding_count=len(result.findings),
            tokens=(result.baseline_usage.tokens, result.usage.tokens),
            ms=(result.baseline_usage.latency_ms, result.usage.latency_ms),
            command=" ".join(map(_quoted, command)),
            past=past,
            against=against,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class CauseRow:
    """A cause, with one example."""

    id: str  # as the review queue names it
    level: Level
    title: str
    sessions: list[int]  # places in `Target.sessions`
    target_draws: Count
    baseline_draws: Count
    was: str | None
    now: str | None
    message: str
    blames: list[tuple[str, str]]  # each with its draws


@dataclass(frozen=True, kw_only=True, slots=True)
class KindRow:
    """One kind of finding in a diff, whatever tool it is about."""

    id: str
    level: Level
    title: str
    sessions: list[int]
    mostly: list[tuple[str, int]]  # what it is most often about, and how often


@dataclass(frozen=True, slots=True)
class Habits:
    """How two recorded versions behave on the whole. Each row has a name, then the baseline's and the target's."""

    figures: list[tuple[str, str, str]]
    tools: list[tuple[str, float, float]]  # calls a session


@dataclass(frozen=True, kw_only=True, slots=True)
class Target:
    """All that a page says of one target."""

    name: str
    baseline: str
    outcome: str
    why: str
    matchup: str
    changes: Sequence[Change]
    counts: Mapping[str, int]
    causes: list[CauseRow]
    cause_count: int
    scope: list[str]
    sessions: list[SessionRow]
    # Of a run:
    model: str | None = None
    caveat: str | None = None
    is_reviewable: bool | None = None  # its causes go into the review queue
    within_noise: int | None = None
    better: int | None = None
    unsteady: list[CauseRow] = field(default_factory=list)
    runs: list[dict[str, str | int]] = field(default_factory=list)  # id, when, outcome, and a count for each verdict
    # Of a diff of versions:
    kinds: list[KindRow] | None = None
    habits: Habits | None = None


@dataclass(frozen=True, slots=True)
class Page:
    """A page's whole data."""

    stamp: str
    targets: list[Target]
    messages: list[MessageView]
    links: list[tuple[int, int]]
    run: str | None = None
    served: bool | None = None  # by the team's server, which gives the steps that the page leaves out
    flow_run_url: str | None = None


@dataclass(frozen=True, slots=True)
class Steps:
    """One session of one target side by side, as the team's server gives it on demand."""

    name: str
    baseline: str
    session: SessionRow
    messages: list[MessageView]
    links: list[tuple[int, int]]


def worst_first(results: Sequence[Result]) -> list[Result]:
    """The results in the order of the page's list."""
    return sorted(results, key=lambda result: (-RANK[result.verdict], not result.findings))


def cause_rows(
    target: str, causes: Sequence[Cause], results: Sequence[Result], summary: Summary | None = None
) -> list[CauseRow]:
    """The rows of the first causes, given the results in the order of the page's list."""
    places = {result.session_id: place for place, result in enumerate(results)}
    return [
        CauseRow(
            id=item_id(target, cause),
            level=cause.level,
            title=cause.title,
            sessions=[places[key] for key in cause.sessions if key in places],
            target_draws=cause.target_draws,
            baseline_draws=cause.baseline_draws,
            was=cause.example.baseline and clipped(cause.example.baseline),
            now=cause.example.target and clipped(cause.example.target),
            message=clipped(cause.example.message, 300),
            blames=list(blame_lines(summary, cause)) if summary else [],
        )
        for cause in causes[:_MOST_CAUSES]
    ]


def _quoted(word: str) -> str:
    """The page spells control characters out, so a word that has any is given in the shell's own escapes."""
    if printable(word) == word:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="replace")) + "'"
