"""The machine that a station runs on: its profile, and the limits that a `learn` keeps to there."""
