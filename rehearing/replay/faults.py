"""A fault of the environment, which is never the agent's."""


class Fault(Exception):
    """`code` is a finding's code. A `passing` fault may be gone at the next try.

    One that is `of_reply` lies in a single reply, so the session's other decisions can still be asked.
    """

    def __init__(
        self, code: str, message: str, *, passing: bool = False, wait: float | None = None, of_reply: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.passing = passing
        self.of_reply = of_reply
        self.wait = wait  # what the server asked for, in seconds
