"""The ways of finding defects: each is a folder, and `kinds.py` lists them."""
