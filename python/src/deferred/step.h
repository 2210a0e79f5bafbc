#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <vector>

#include "../numpy_api.h"
#include "engine/formula.h"
#include "ops/trace.h"

namespace tilefold::python::deferred {

template <class T>
using Ref = boost::intrusive_ptr<T>;

// Python frees a Callee, and so its steps, outside any Turn.
#ifdef Py_GIL_DISABLED
using StepCounter = boost::thread_safe_counter;
#else
using StepCounter = boost::thread_unsafe_counter;
#endif

/// One call of an operator or a function, traced. It serves all calls with the same dtypes, ranks and flags for which
/// its guards hold. Its recording has an input or a result for each part of an encoded array (encoding.h).
struct Step : boost::intrusive_ref_counter<Step, StepCounter> {
  struct Traits {
    bool is_view = false;          ///< Its results are views of its first operand, if the library can make them so.
    bool is_row_major = false;     ///< Its results are row-major, however its operands are laid out.
    bool is_like_operand = false;  ///< Its result has the layout and the byte order of its first operand.
    bool gives_scalars = true;     ///< A result without dimensions is a NumPy scalar, rather than an array.
    bool drops_library = false;    ///< Its results are NumPy arrays, as those of `np.sum(tensor)` are.
    Dims order = {};               ///< If set, its result's axes lie in memory in this order, from the outermost.
  };

  Step(const Recording& traced, Traits traits, nb::tuple captured, nb::object arrange, nb::tuple encoded_dtypes,
       bool keeps_preconditions = false);
  /// For a step that the extension has written by itself.
  explicit Step(const Recording& written) : Step(written, {}, nb::tuple(), nb::none(), nb::tuple()) {}

  Recording recording;  ///< Without its preconditions.
  TracedFormula formula;
  Traits traits;
  /// Arrays and numbers that the trace found for itself. They follow the call's own.
  nb::tuple captured;
  /// Makes the call's result of a list of arrays. None for a single array.
  nb::object arrange;
  /// For each array of the result, its dtype if that is encoded, and otherwise None. Empty if none is.
  nb::tuple encoded_dtypes;
  /// If it has preconditions, such as that its indices are in range: a step on the same operands, which gives a bool
  /// for each. That one runs at once, so that this one can wait.
  Ref<const Step> check;
  /// The same step with its preconditions inside, for operands that cannot be read yet.
  Ref<const Step> self_checking;
  /// For a check or a gradient: whether it reads each input's elements, and not just its shape.
  std::vector<bool> reads_input;
  std::vector<int64_t> targets;  ///< For a gradient: as Backward::targets.
  /// It has one result, with the shape that its operands broadcast to, and nothing to check.
  bool is_pointwise = false;
  /// It can fail on its data or has a side effect, either of which must happen at the line that asks for it.
  bool runs_at_once = false;
  bool calls_bodies = false;
  bool stops_gradients = false;
  bool needs_host = false;  ///< No GPU gathers or scatters.
  /// How many steps it counts as in the length of a piece. A reduction or a scan is a loop with code of its own.
  int64_t length = 1;
  DType first_dtype = DType::Bool;  ///< Of its first result.
};

}  // namespace tilefold::python::deferred
