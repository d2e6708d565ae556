"""The station's one SQLite file. docs/format.md describes it."""
