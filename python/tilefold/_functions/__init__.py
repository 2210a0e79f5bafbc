"""The public array functions. Each works on real arrays, on Dask arrays, and on tracers inside a fused function."""
