"""The one error that the store raises for its callers to show."""


class StoreError(Exception):
    """The store cannot be opened, read or written. The message names the cause and holds no secret."""
