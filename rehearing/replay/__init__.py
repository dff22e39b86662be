"""Asking a version what it would do, from recorded histories. No tool is ever run."""
