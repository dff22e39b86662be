"""Fixtures that describe the product: sessions, model servers and commands."""
