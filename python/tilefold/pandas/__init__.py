"""Importing this gives pandas' Series and DataFrame the accessor `fold`."""

import pandas as pd

from tilefold.pandas._accessor import Accessor

if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    raise ImportError(f"tilefold.pandas needs pandas 3.1 or later, and this is {pd.__version__}")

pd.api.extensions.register_series_accessor("fold")(Accessor)
pd.api.extensions.register_dataframe_accessor("fold")(Accessor)

__all__ = ["Accessor"]
