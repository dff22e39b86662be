"""Thin Prefect tasks over the `rehearing` library."""
