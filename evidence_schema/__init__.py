"""The evidence store: its records, tables and every query. No other package writes SQL."""

RELEASE = "0.2.0"  # of Rehearing. Recordings and results are stored with it
