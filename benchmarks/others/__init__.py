"""Other tools doing the same work, each from its own environment under one folder."""
