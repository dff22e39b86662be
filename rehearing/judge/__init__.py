"""The judge: what differs, and whether it matters. Pure: no SQL, HTTP or HTML."""
