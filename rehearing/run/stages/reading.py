"""A run's reading: which questions its logged draws leave open, and the stage that puts them to the reader."""

from collections.abc import Iterable

from rehearing.judge.confirmation.session import SessionDraws
from rehearing.judge.reading.draws import as_read
from rehearing.judge.reading.questions import Judgment, Question, Reader, Topic, nobody
from rehearing.run.job import Job
from rehearing.run.plan import Plan, PlannedVersion
from rehearing.run.readers import Memory, StoringReader

_TURNED_OFF = "[reader] has enabled = false"
_NO_READER = "there is no reader, since the baseline cannot be asked and [reader] names no version"


class Reading:
    """One target's draws in the light of what its reader has said so far. It asks nothing itself."""

    def __init__(self, job: Job, plan: Plan) -> None:
        self._job = job
        self._memory: Reader = nobody(_NO_READER if plan.reads_meaning else _TURNED_OFF)
        if plan.reader:
            self._memory = Memory(job.store, plan.regression_id, plan.reader.key)

    def while_drawing(self, session: SessionDraws) -> SessionDraws:
        """The session for deciding on its next draw."""
        return as_read(session, self._memory, self._job.accepted(session.session_id), while_drawing=True)

    def read(self, session: SessionDraws) -> tuple[SessionDraws, list[Question]]:
        """The session as far as it is read, and the questions that are open."""
        open_questions: dict[Question, None] = {}

        def noting(question: Question) -> Judgment:
            if (judgment := self._memory(question)).is_open:
                open_questions[question] = None
            return judgment

        return as_read(session, noting, self._job.accepted(session.session_id)), list(open_questions)


def read_open_questions(job: Job, plan: Plan, planned: PlannedVersion, sessions: Iterable[SessionDraws]) -> None:
    """Ask until those sessions have no question left. An answer may open further ones."""
    connection, reading = job.connection(plan, planned), Reading(job, plan)
    memory = Memory(job.store, plan.regression_id, planned.key)
    reader = StoringReader(memory, connection.endpoint, job.budgets[plan.regression_id])
    waiting = list(sessions)
    while waiting:
        asking = {session.session_id: reading.read(session)[1] for session in waiting}
        waiting = [session for session in waiting if asking[session.session_id]]
        about = {question: key for key, questions in asking.items() for question in questions}
        if about:  # a session is done only after its last topic, so questions show the progress better
            job.watcher.stage(f"questions to {planned.name}", len(about))
        # One topic after the other, since its examples are the prefix that the server caches.
        for topic in Topic:
            asked = [connection.slots.submit(reader.read, q, key) for q, key in about.items() if q.topic == topic]
            for future in asked:
                future.result()
                job.watcher.advance(1)
