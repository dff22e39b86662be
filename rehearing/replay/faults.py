"""A fault of the environment, which is never the agent's."""


class Fault(Exception):
    """`code` is a finding's code. A `passing` fault may be gone at the next try."""

    def __init__(self, code: str, message: str, *, passing: bool = False, wait: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.passing = passing
        self.wait = wait  # what the server asked for, in seconds
