"""A session's logged draws as the reader's answers leave them. The logs themselves keep only the questions."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from rehearing.judge.codes import Code
from rehearing.judge.confirmation.logs import BranchLog, Draw, FirstPass, StageLog
from rehearing.judge.confirmation.session import SessionDraws
from rehearing.judge.findings import Finding, worst_first
from rehearing.judge.reading.questions import Judgment, Reader
from rehearing.judge.reading.settling import corrected_steps, is_void, settled, without_doubts
from rehearing.judge.suspects import Suspect, after_review


def as_read(
    session: SessionDraws, reader: Reader, accepted: Collection[str] = (), *, while_drawing: bool = False
) -> SessionDraws:
    """The session with its findings settled. Fresh draws are read only as far as they bear on a suspect.

    Until it is read, a draw of the target is presumed to show what it was drawn for, and one of the baseline not to.
    So each version draws as much as would confirm a suspect, and the reader's turn comes once, after that.
    A draw that stays unread counts for nothing, but `while_drawing` it is presumed too, or the draws would never end.
    """
    reading = _Reading(reader, accepted, while_drawing)
    first = reading.first_pass(session.first)
    subjects = {suspect.subject for suspect in first.suspects}
    points = {draw.point for log in session.target for draw in log.draws if draw.point is not None}

    def logs(stages: Iterable[StageLog], presume: bool = False) -> list[StageLog]:
        return [reading.log(log, subjects, points, presume) for log in stages]

    is_control = not session.is_live
    return replace(
        session,
        first=first,
        target=logs(session.target, presume=True),
        baseline=logs(session.baseline),
        earlier=logs(session.earlier) if is_control else session.earlier,
        reused=logs(session.reused),
    )


@dataclass(frozen=True, slots=True)
class _Reading:
    reader: Reader
    accepted: Collection[str]
    while_drawing: bool

    def first_pass(self, first: FirstPass) -> FirstPass:
        """What is a note, unread or in doubt needs no draws, and joins the other findings."""
        if not any(suspect.awaits_reader for suspect in first.suspects):
            return first
        read = [self._suspect(suspect) for suspect in first.suspects]
        every = [found for suspect in read for found in suspect.findings]
        corrected = corrected_steps(every)
        findings = [found for found in every if _needs_no_draws(found) and not found.awaits_reader]
        suspects: list[Suspect] = []
        renamed = {}
        for before, after in zip(first.suspects, read, strict=True):
            left = [f for f in after.findings if not _needs_no_draws(f) and not is_void(f, corrected)]
            if left:
                suspects.append(replace(after, findings=tuple(left)))
                renamed[before.name] = suspects[-1].name
        subjects = {suspect.subject for suspect in suspects}
        draws = [replace(d, suspects=tuple(renamed[n] for n in d.suspects if n in renamed)) for d in first.draws]
        draws = [self._draw(draw, subjects, presume=False) for draw in draws]
        for other in (each for draw in draws for each in draw.shown):  # one of them may not have the same excuse
            if other.level == "fail" and not other.is_expectation and not other.among(suspects):
                suspects.append(other)
        return replace(
            first,
            suspects=list({suspect.name: suspect for suspect in suspects}.values()),
            findings=[*first.findings, *findings],
            branches=[replace(each, shown=self._shown(each.shown, subjects)) for each in first.branches],
            draws=draws,
        )

    def log(self, log: StageLog, subjects: set[str], points: set[int], presume: bool) -> StageLog:
        """`points` are those of the rounds across sessions, at which any failure counts."""

        def branch(each: BranchLog) -> BranchLog:
            return replace(each, shown=self._shown(each.shown, None if points & {*each.origins} else subjects))

        branches = [each for each in map(branch, log.branches) if not _has_unread(each.shown)]
        return replace(log, branches=branches, draws=[self._draw(draw, subjects, presume) for draw in log.draws])

    def _draw(self, draw: Draw, subjects: set[str], presume: bool) -> Draw:
        if not any(suspect.awaits_reader for suspect in draw.shown):
            return draw
        is_of_a_round = draw.point is not None
        shown = self._shown(draw.shown, None if is_of_a_round else subjects, presume and not is_of_a_round)
        if not _has_unread(shown):
            return replace(draw, shown=shown)
        if not self.while_drawing:
            return Draw((), length=draw.length)
        never_read = replace(self, reader=Judgment)
        return never_read._draw(draw, subjects, presume)

    def _shown(self, shown: Iterable[Suspect], subjects: set[str] | None, presume: bool = False) -> tuple[Suspect, ...]:
        def read(suspect: Suspect) -> Suspect:
            return self._suspect(replace(suspect, findings=tuple(map(without_doubts, suspect.findings))), presume)

        return tuple(read(s) if s.awaits_reader and (subjects is None or s.subject in subjects) else s for s in shown)

    def _suspect(self, suspect: Suspect, presume: bool = False) -> Suspect:
        if not suspect.awaits_reader:
            return suspect
        findings = worst_first(settled(found, self.reader, presume=presume) for found in suspect.findings)
        return after_review([replace(suspect, findings=findings)], self.accepted)[0]


def _needs_no_draws(found: Finding) -> bool:
    return found.level == "note" or found.code in (Code.UNREAD, Code.MEANING_IN_DOUBT)


def _has_unread(shown: Iterable[Suspect]) -> bool:
    return any(found.code == Code.UNREAD for suspect in shown for found in suspect.findings)
