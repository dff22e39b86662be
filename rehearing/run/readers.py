"""Readers over the store: one that only recalls what was said, and one that asks a model what is still open."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from secrets import token_hex
from typing import cast

from evidence_schema.runs.judgments import StoredJudgment, find_judgment, keep_judgment
from evidence_schema.runs.spending import Spent
from evidence_schema.store import Store
from rehearing.config.settings import Config
from rehearing.judge.reading.questions import Answer, Judgment, Question
from rehearing.protocols.chat_form import Json
from rehearing.replay.endpoint import Endpoint
from rehearing.replay.reader.exam import Exam
from rehearing.replay.reader.model import ReaderModel, reader_key
from rehearing.replay.replies import Reply
from rehearing.replay.server import probe
from rehearing.replay.spending import spent_on
from rehearing.run.stages.allowance import Budget


class Memory:
    """What one reader has said, as one run sees it. Called as a reader, it leaves open what has not been asked."""

    def __init__(self, store: Store, regression_id: str, key: str) -> None:
        self._store, self._regression_id, self._key = store, regression_id, key
        self._known: dict[Question, Judgment] = {}

    def __call__(self, question: Question) -> Judgment:
        """The stored judgment, if there is one."""
        if question not in self._known:
            row = find_judgment(self._store, self._regression_id, self._key, question.key)
            if row is None:
                return Judgment(question)
            self._known[question] = Judgment(question, cast(Answer | None, row.answer), row.problem)
        return self._known[question]

    def keep(self, judgment: Judgment, session_id: str | None, spent: Spent) -> Judgment:
        """Store it, and give the judgment that now stands."""
        row = StoredJudgment(
            regression_id=self._regression_id,
            reader_key=self._key,
            question_key=judgment.question.key,
            session_id=session_id,
            answer=judgment.answer,
            problem=judgment.problem,
            read_at=datetime.now(UTC),
            **asdict(spent),
        )
        keep_judgment(self._store, row)
        return self(judgment.question)


class StoringReader:
    """A model that is tested before it is believed, and whose every judgment is stored, those of its test too."""

    def __init__(self, memory: Memory, endpoint: Endpoint, budget: Budget) -> None:
        self._memory, self._endpoint, self._budget = memory, endpoint, budget
        self._model = ReaderModel(endpoint)
        self._exam = Exam(self._ask)

    def read(self, question: Question, session_id: str) -> Judgment:
        """Its judgment of a question about that session."""
        if self._memory(question).is_open and (problem := self._exam.problem(question.topic)):
            return self._memory.keep(Judgment(question, problem=problem), session_id, Spent())
        return self._ask(question, session_id)

    def _ask(self, question: Question, session_id: str | None = None) -> Judgment:
        if not (known := self._memory(question)).is_open:
            return known
        spent: list[Spent] = []

        def spend() -> None:
            self._budget.check()
            spent.append(Spent(requests=1))

        def send(request: Json) -> Reply:
            reply = self._endpoint.ask(request, spend)
            spent.append(spent_on([reply]))
            self._budget.charge(spent[-1], self._endpoint.version.price)
            return reply

        judgment = self._model.ask(question, send)
        return self._memory.keep(judgment, session_id, sum(spent, Spent()))


@contextmanager
def configured_reader(config: Config, store: Store) -> Iterator[StoringReader | None]:
    """The config's reader, for work outside a run. None if it has none."""
    if config.reader_name is None:
        yield None
        return
    version = config.version(config.reader_name)
    with closing(Endpoint(version)) as endpoint:
        key = reader_key(version, probe(endpoint).digest)
        yield StoringReader(Memory(store, f"diff-{token_hex(4)}", key), endpoint, Budget(config))
