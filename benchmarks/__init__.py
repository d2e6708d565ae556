"""Measurements of the product and its peers. docs/benchmarks.md gives the commands."""
