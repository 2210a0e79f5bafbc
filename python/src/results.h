#pragma once

#include "engine/call.h"
#include "gil.h"
#include "numpy_api.h"

namespace tilefold::python {

/// An uninitialised GpuArray, made by the library of another.
nb::object new_gpu_array(nb::handle like, const Spec& spec);

/// Of an array that a result may be written to.
MutableView writable_view_of(nb::handle out);

/// Runs a call whose arguments have no `outs`, and gives its one result: an array, or a scalar if it has no dimensions.
/// On a GPU it is always an array, made by the library of the first.
nb::object run_for_result(const Call& call, nb::handle first);

/// The same for any number of results. `arrays` holds all that the call reads, for a body that keeps a view of it.
nb::list run_for_results(const Call& call, nb::handle first, nb::handle arrays);

/// Releases the GIL if the work is long enough for another thread to gain from that, or may need it. `arrays`
/// holds all that the call reads and writes.
void run_into(const Call& call, void* const* results, nb::handle arrays = {});

}  // namespace tilefold::python
