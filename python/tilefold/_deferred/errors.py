"""The errors that belong to fused functions."""


class IndexOutOfRange(IndexError, ValueError):
    """NumPy raises an IndexError for a bad index, and Tilefold's own functions a ValueError. This is both."""


class IntegerOutOfRange(OverflowError, ValueError):
    """The same for a Python integer that an array's dtype cannot hold."""
