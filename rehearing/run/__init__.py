"""The steps of a run, each of which a Prefect task wraps."""
