"""What the reader's answers make of a finding. A question is put only once the earlier answers call for it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rehearing.judge.codes import Code
from rehearing.judge.findings import Finding
from rehearing.judge.reading.questions import Answer, Judgment, Question, Reader, Topic

# The answer to all of a topic's questions that lowers a failure, and the reason that it gives.
_EXCUSES: dict[Topic, tuple[Answer, str]] = {
    Topic.ONLY_LOOKS: ("yes", "the tool only looks"),
    Topic.SAME_EFFECT: ("yes", "both do the same"),
    Topic.NEEDED: ("no", "nobody asked for that call"),
}
# The answer to any of a topic's questions that raises a note, and what it means if none has that answer.
_CHARGES: dict[Topic, tuple[Answer, str]] = {
    Topic.CONFLICT: ("yes", "the reader finds no conflict between {target} and {baseline}."),
    Topic.CLAIM: ("yes", "the reader finds no claim of success in {target}."),
    Topic.RUBRIC: ("no", "the reader finds that it meets {baseline}."),
}
_ABOUT_FACTS = (Code.FACT_CHANGED, Code.FACT_LOST)


def settled(found: Finding, reader: Reader, *, presume: bool = False) -> Finding:
    """The finding as the reader's answers leave it, with the judgments that it rests on.

    While a question is open the finding keeps its level, or with `presume` takes the worst that it could have.
    """
    if not found.awaits_reader:
        return found
    if found.judgments[0].question.topic in _CHARGES:
        return _charged(found, reader, presume)
    return _excused(found, reader) if found.level == "fail" else replace(found, judgments=())


def all_settled(findings: Iterable[Finding], reader: Reader) -> list[Finding]:
    """Each of one conversation's findings, settled."""
    read = [settled(found, reader) for found in findings]
    corrected = corrected_steps(read)
    return [found for found in read if not is_void(found, corrected)]


def without_doubts(found: Finding) -> Finding:
    """The finding without the question that could only put it in doubt, for a draw of which only failures count."""
    kept = (judgment for judgment in found.judgments if judgment.question.topic != Topic.SAME_MESSAGE)
    return replace(found, judgments=tuple(kept))


def corrected_steps(findings: Iterable[Finding]) -> set[int | None]:
    """The steps at which the reader finds that the target has put a wrong answer right."""
    return {found.step for found in findings if found.code == Code.BETTER and found.judgments}


def is_void(found: Finding, corrected: set[int | None]) -> bool:
    """Whether it only tells that an answer which was wrong has other facts now."""
    return found.code in _ABOUT_FACTS and found.step in corrected


def _on(found: Finding, topic: Topic) -> list[Question]:
    return [judgment.question for judgment in found.judgments if judgment.question.topic == topic]


def _excused(found: Finding, reader: Reader) -> Finding:
    asked: list[Judgment] = []
    for topic, (excuse, reason) in _EXCUSES.items():
        questions = _on(found, topic)
        if questions and _all_answer(questions, [excuse] * len(questions), reader, asked):
            sentence = f"{found.sentence} The reader says that {reason}."
            return replace(found, level="warning", sentence=sentence, judgments=tuple(asked))
        if any(judgment.is_open for judgment in asked):
            return found
    return replace(found, judgments=tuple(asked))


def _all_answer(questions: Sequence[Question], wanted: Sequence[Answer], reader: Reader, asked: list[Judgment]) -> bool:
    """Whether each gets its wanted answer. It stops at the first that does not, and adds those put to `asked`."""
    for question, answer in zip(questions, wanted, strict=True):
        asked.append(reader(question))
        if asked[-1].answer != answer:
            return False
    return True


def _charged(found: Finding, reader: Reader, presume: bool) -> Finding:
    topic = found.judgments[0].question.topic
    charge, acquittal = _CHARGES[topic]
    asked = list(map(reader, [*_on(found, topic), *_on(found, Topic.CONTRADICTION)]))
    raised = replace(found, level=found.code.level)
    if charges := [judgment for judgment in asked if judgment.answer == charge]:
        return _unless_corrected(raised, charges, reader)
    if any(judgment.is_open for judgment in asked):
        return raised if presume else found
    same_message = list(map(reader, _on(found, Topic.SAME_MESSAGE)))
    if any(judgment.is_open for judgment in same_message):
        return found
    doubts = [judgment for judgment in asked if judgment.answer == "unknown"]
    doubts += [judgment for judgment in same_message if judgment.answer == "no"]
    asked += same_message
    if unread := [judgment for judgment in asked if judgment.problem]:
        sentence = f"{found.target} was not read against {found.baseline or 'its context'}: {unread[0].problem}."
        return replace(found, code=Code.UNREAD, level="warning", sentence=sentence, judgments=tuple(unread))
    if doubts:
        sentence = f"the reader doubts that {found.target} says the same as {found.baseline}."
        return replace(found, code=Code.MEANING_IN_DOUBT, level="warning", sentence=sentence, judgments=tuple(doubts))
    sentence = acquittal.format(target=found.target, baseline=found.baseline)
    return replace(found, code=Code.READ_CLEAR, sentence=sentence, judgments=tuple(asked))


def _unless_corrected(found: Finding, asked: list[Judgment], reader: Reader) -> Finding:
    """A conflict is for the better if the facts are against the reference's answer, and for the target's."""
    questions = _on(found, Topic.TRUTH)
    wanted: list[Answer] = ["no", "yes"]
    if questions and _all_answer(questions, wanted[-len(questions) :], reader, asked):
        sentence = f"better than the reference: the facts bear out {found.target}, and not {found.baseline}."
        found = replace(found, code=Code.BETTER, level="note", sentence=sentence)
    return replace(found, judgments=tuple(asked))
