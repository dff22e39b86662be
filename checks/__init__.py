"""The evidence gate: Great Expectations suites over one row of facts per session."""

from checks.deferring import deferred

# It imports these for statistics and charts that the gate never uses, and they are nearly half of its start-up.
with deferred("scipy.stats", "altair"):
    import great_expectations  # noqa: F401
