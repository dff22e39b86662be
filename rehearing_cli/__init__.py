"""The `rehearing` command: one module per command, with the heavy parts imported only when needed."""
