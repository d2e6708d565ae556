"""Scoring a station against labelled photos. Nothing here feeds back into learning."""
