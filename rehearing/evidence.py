"""Opening the store that a config names."""

from evidence_schema.store import Store
from rehearing.capture.collect import collect
from rehearing.config import Config


def open_store(config: Config) -> Store:
    """With all that the recorder and the proxy have spooled loaded into it."""
    store = Store(config.database_url)
    collect(config, store)
    return store
