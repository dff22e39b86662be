"""The JSON in which a run keeps its plan, logs, results and summary.

The forms below are that format: a class may change only together with its form, and a key that has been released is
read for ever. Each document has its `format` number. One without is of format 1, which release 0.1.0 wrote.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from evidence_schema.runs.history import TierChange
from rehearing.config.settings import Price
from rehearing.errors import UserError
from rehearing.judge.codes import Code
from rehearing.judge.confirmation.logs import BranchLog, Draw, FirstPass, Place, StageLog
from rehearing.judge.findings import Count, Finding
from rehearing.judge.outcome import Cause
from rehearing.judge.reading.questions import Judgment, Question, Topic
from rehearing.judge.results import Coverage, Result, Usage
from rehearing.judge.scores import Scores
from rehearing.judge.suspects import CauseKey, Suspect
from rehearing.run.explain.blame import Blame, Culprit, Edit
from rehearing.run.plan import Change, Cost, Costs, Plan, PlannedVersion, ReadingDone, Summary

FORMAT = 2
Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Form[T]:
    """How one kind of value is written as JSON, and read back."""

    write: Callable[[T], Any]
    read: Callable[[Any], T]


def _record[T](build: Callable[..., T], plain: str = "", **forms: Form[Any]) -> Form[T]:
    """An object with the `plain` keys as they are, and the others in their forms. A missing key takes its default."""
    keys = plain.split()

    def write(value: T) -> Json:
        return {key: getattr(value, key) for key in keys} | {k: f.write(getattr(value, k)) for k, f in forms.items()}

    def read(data: Json) -> T:
        values = {key: form.read(data[key]) for key, form in forms.items() if key in data}
        return build(**{key: data[key] for key in keys if key in data}, **values)

    return Form(write, read)


def _optional[T](form: Form[T]) -> Form[T | None]:
    return Form(lambda value: value and form.write(value), lambda data: data and form.read(data))


def _many(form: Form[Any], build: Callable[[Any], Any] = list) -> Form[Any]:
    return Form(lambda values: list(map(form.write, values)), lambda data: build(map(form.read, data)))


def _document[T](form: Form[T], from_format_1: Callable[[Json], Json] = dict) -> Form[T]:
    def read(data: Json) -> T:
        if data.get("format", 1) > FORMAT:
            raise UserError("This run was stored by a newer release of Rehearing. Upgrade to read it.")
        return form.read(data if "format" in data else from_format_1(data))

    return Form(lambda value: {"format": FORMAT, **form.write(value)}, read)


_TUPLE: Form[tuple[Any, ...]] = Form(list, tuple)
_TIME = Form(datetime.isoformat, datetime.fromisoformat)
_CODE: Form[Code] = Form(str, Code)
_COUNT: Form[Count] = Form(list, Count._make)
_USAGE: Form[Usage] = Form(list, lambda data: Usage(*data))


def _write_judgment(judgment: Judgment) -> Json:
    question = judgment.question
    return {
        "topic": question.topic,
        "question": question.topic.wording,
        "texts": dict(question.labelled),
        "answer": judgment.answer,
        "problem": judgment.problem,
    }


def _read_judgment(data: Json) -> Judgment:
    return Judgment(Question(Topic(data["topic"]), tuple(data["texts"].values())), data["answer"], data["problem"])


_BARE_FINDING = _record(
    Finding,
    "level sentence turn step tool argument baseline target standing pooled ungrounded",
    code=_CODE,
    target_draws=_optional(_COUNT),
    baseline_draws=_optional(_COUNT),
    judgments=_many(Form(_write_judgment, _read_judgment), tuple),
)


def _read_finding(data: Json) -> Finding:
    if "sentence" in data:
        return _BARE_FINDING.read(data)
    found = _BARE_FINDING.read(data | {"sentence": ""})  # format 1 kept only the whole message
    sentence = data["message"].removeprefix(f"Turn {found.turn}, step {found.step}: ")
    return replace(found, sentence=sentence.removesuffix(found.draws_remark))


# People and their programs read these, so they have their whole message too.
FINDING: Form[Finding] = Form(lambda found: _BARE_FINDING.write(found) | {"message": found.message}, _read_finding)
SCORES = _record(Scores, "tool_sequence_same param_match_ratio final_answer_bleu")
COVERAGE = _record(Coverage, "decisions decisions_compared writes writes_compared tool_runs calls_compared")
READING = _record(ReadingDone, "requests read unread problem")
COST = _record(Cost, "requests tokens seconds money")
COSTS = _record(Costs, target=COST, baseline=COST, reader=COST)
CHANGE = _record(Change, "what baseline target", diff=_TUPLE)

_SUSPECT = _record(Suspect, "subject start reach", findings=_many(Form(_BARE_FINDING.write, _read_finding), tuple))
_SHOWN = _many(_SUSPECT, tuple)
_LOG_KEYS = "reference replay_id judge faulted"
_LOG_FORMS = {
    "branches": _many(_record(BranchLog, "base length", origins=_TUPLE, shown=_SHOWN)),
    "draws": _many(_record(Draw, "length point", suspects=_TUPLE, shown=_SHOWN)),
}
_MEASURES: dict[str, Form[Any]] = {"scores": SCORES, "coverage": COVERAGE, "usage": _USAGE, "baseline_usage": _USAGE}
_PLACES: Form[dict[int, Place]] = Form(
    lambda places: [[point, *place] for point, place in places.items()],
    lambda data: {point: Place(kind, tool) for point, kind, tool in data},
)
_VERSION = _record(
    PlannedVersion,
    "name configured model key prompt_version server concurrency digest context askable without_code",
    price=_optional(_record(Price, "input output")),
)
_CAUSES = _many(
    _record(
        Cause,
        "level tool argument",
        code=_CODE,
        sessions=_TUPLE,
        target_draws=_COUNT,
        baseline_draws=_COUNT,
        example=FINDING,
    )
)
BLAME = _record(
    Blame,
    "tried doubt",
    cause=_record(CauseKey, "level tool argument", code=_CODE),
    sessions=_TUPLE,
    culprits=_many(_record(Culprit, edits=_many(_record(Edit, "part how name was"), tuple), draws=_COUNT), tuple),
    without=_COUNT,
)


def _log_from_format_1(data: Json) -> Json:
    return data | {"branches": data["stretches"], "author": next(iter(data.get("own", ())), None)}


STAGE_LOG = _document(_record(StageLog, _LOG_KEYS, **_LOG_FORMS), _log_from_format_1)
FIRST_PASS = _document(
    _record(
        FirstPass,
        f"{_LOG_KEYS} scene ran_freely author",
        suspects=_many(_SUSPECT),
        findings=_many(FINDING),
        places=_PLACES,
        **_LOG_FORMS,
        **_MEASURES,
    ),
    _log_from_format_1,
)
RESULT = _document(
    _record(
        Result,
        "session_id verdict replay_id reference_id scene ran_freely failed_at_first unsettled_write",
        findings=_many(FINDING, tuple),
        **_MEASURES,
    )
)
PLAN = _document(
    _record(
        Plan,
        "regression_id run_id policy judge expectations seed selection sessions left_out left_out_reasons cap agent "
        "tokens output_tokens inferred guessed least_resemblance reads_meaning risks broken fail_fast",
        reader=_optional(_VERSION),
        started=_TIME,
        target=_VERSION,
        baseline=_optional(_VERSION),
        older=_TUPLE,
        changes=_many(CHANGE, tuple),
    )
)
SUMMARY = _document(
    _record(
        Summary,
        "outcome reasons counts within_noise better warned failed_at_first references_made requests bound "
        "newly_broken fixed not_judged flow_run_url",
        run_costs=COSTS,
        session_costs=COSTS,
        coverage=COVERAGE,
        reading=READING,
        causes=_CAUSES,
        unsteady=_CAUSES,
        blames=_many(BLAME),
        moves=_many(
            _record(TierChange, "kind name was tier reason by_person regression_id sessions", changed_at=_TIME)
        ),
    )
)
