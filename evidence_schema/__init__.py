"""The evidence store: its records, tables and every query. No other package writes SQL."""
