"""A running station: frames in from its sources, results out to its outputs, and learning in the background."""
