"""Opening the store that a config names."""

from evidence_schema.store import Store
from rehearing.config import Config


def open_store(config: Config) -> Store:
    return Store(config.database_url)
