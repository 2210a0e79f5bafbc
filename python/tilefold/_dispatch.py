from tilefold._functions.reductions import dispatch as dispatch
