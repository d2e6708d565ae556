"""The experiments of both papers, through the product's own loop, store and metrics. See docs/papers.md."""
