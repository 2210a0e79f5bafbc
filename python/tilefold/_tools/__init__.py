"""`explain`, `tune`, `emit` and `simulate`: ways to inspect or export a function, rather than to call it."""
