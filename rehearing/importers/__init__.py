"""Reading evidence from files."""
