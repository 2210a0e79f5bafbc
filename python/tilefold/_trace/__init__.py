"""Records what a Python function does to its arrays, as a graph in the extension.

`inputs` calls the function with a tracer (`traced.Traced`) in place of each array. When the function applies a NumPy
function or a method to a tracer, `dispatch` looks up the implementation, which adds nodes to the graph. For example,
`np.ptp(x)` reaches `numpy_functions._ptp`, which records `max`, `min` and `subtract`.
"""
