"""The ways of finding defects. Each is a folder, and one line in `registry.py`."""
