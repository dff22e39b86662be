"""The one way in which a run asks a version about a session."""

from dataclasses import replace

from evidence_schema.messages import Message
from evidence_schema.runs.spending import Spent
from rehearing.conversation.masking import Masker
from rehearing.protocols.chat_form import Json, without
from rehearing.replay.replies import Reply
from rehearing.replay.spending import spent_on
from rehearing.replay.truncation import TruncationDetector
from rehearing.run.job import Connection
from rehearing.run.stages.allowance import Allowance


class Meter:
    """Asks for one session: counts every try, masks each reply, and notices a history that was truncated."""

    def __init__(self, connection: Connection, allowance: Allowance, masker: Masker) -> None:
        self.masker = masker
        self.spent = Spent()
        self.drawing = False
        self._connection = connection
        self._detector = TruncationDetector(connection.context)
        self._allowance = allowance
        self._spare: list[Reply] = []
        self._spare_for: Json | None = None

    def ask(self, request: Json) -> Reply:
        """The version's reply. Raises a `Fault` where there is none to judge.

        `n` in the request says that so many draws are likely to be wanted. The spare ones answer the next requests.
        """
        likely, request = request.get("n", 1), without(request, ("n",))
        if likely == 1:
            reply = self._replies(request, 1)[0]
        else:
            if not self._spare or self._spare_for != without(request, ("seed",)):
                # vLLM refuses several draws at temperature 0.
                self._spare = self._replies(request, 1 if request.get("temperature") == 0 else likely)
                self._spare_for = without(request, ("seed",))
            reply = self._spare.pop(0)
        self._detector.check(request, reply)
        return self._masked(reply)

    def _replies(self, request: Json, count: int) -> list[Reply]:
        replies = self._connection.endpoint.ask_several(request, count, self._spend)
        spent = spent_on(replies)
        self.spent += spent
        self._allowance.budget.charge(spent, self._connection.resolved.settings.price)
        return replies

    def _spend(self) -> None:
        self._allowance.spend(self.drawing)
        self.spent += Spent(requests=1)

    def _masked(self, reply: Reply) -> Reply:
        if reply.server_words:
            reply = replace(reply, server_words=self.masker.value(reply.server_words))
        masked = self.masker.value(reply.message.raw)
        return reply if masked is reply.message.raw else replace(reply, message=Message(masked))
