"""The error that a user can mend, shown as one message without a traceback."""


class UserError(Exception):
    """Wrong use or bad input. The message names the bad value, its place and the cure."""
