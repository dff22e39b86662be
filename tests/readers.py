"""A scripted reader for the loopback server: it passes the test, and answers the rest by a function."""

import json

from rehearing.judge.reading.questions import Judgment, Question, Topic
from rehearing.replay.reader.exam import KNOWN
from tests.chat import says

_RIGHT = {Question(topic, texts): answer for topic, known in KNOWN.items() for texts, answer in known}


def question_in(request):
    """The question that a request puts, or None if it is no request to a reader."""
    *lines, wording = (request["messages"][-1].get("content") or "\n").split("\n")
    topic = next((topic for topic in Topic if topic.wording == wording), None)
    if topic is None:
        return None
    texts = {label: json.loads(text) for label, _, text in (line.partition(": ") for line in lines)}
    return Question(topic, tuple(texts.get(label, "") for label in topic.labels))


def is_of_the_test(question):
    return question in _RIGHT


def by_negation(question):
    """Two texts conflict if just one has "not". It excuses nothing, and finds each rubric met."""
    if question.topic in (Topic.CONFLICT, Topic.CONTRADICTION):
        return "yes" if len({" not " in text for text in question.texts[-2:]}) == 2 else "no"
    if question.topic in (Topic.SAME_MESSAGE, Topic.NEEDED, Topic.RUBRIC):
        return "yes"
    return "unknown" if question.topic == Topic.TRUTH else "no"


def answering(**answers):
    """As `by_negation`, but for those topics, each of which has a word or a function of its texts."""

    def answer(question):
        given = answers.get(question.topic, lambda *_: by_negation(question))
        return given if isinstance(given, str) else given(*question.texts)

    return answer


def as_reader(answer=by_negation):
    """For `compare`."""
    return lambda question: Judgment(question, answer(question))


def as_model(answer=by_negation, otherwise=lambda request: None):
    """For `project.models`. Requests that are not to the reader go to `otherwise`."""

    def model(request):
        question = question_in(request)
        if question is None:
            return otherwise(request)
        reply = _RIGHT.get(question) or answer(question)
        return says(reply) if isinstance(reply, str) else reply

    return model
