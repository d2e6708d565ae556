"""What can go wrong through no fault of the program. Each message names the cause and the remedy."""


class EdgeCladError(Exception):
    """Base of every error that edge-clad raises on purpose."""


class ImageError(EdgeCladError):
    """A file or array is not a picture that can be inspected."""


class BudgetError(EdgeCladError):
    """The replay budget cannot hold the products."""


class StorageError(EdgeCladError):
    """The station's file is damaged, busy, unwritable or from a newer release."""
