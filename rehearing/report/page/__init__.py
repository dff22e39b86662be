"""The HTML report: one file, whose script draws it from a JSON island."""
