// Most calls are like `a + b`, `x * 0.5` or `np.exp(x)`: pointwise, on numbers and on row-major NumPy arrays
// of one shape. Once `record_call` has found the step for such a call, the next one needs a quarter of the
// instructions, which makes it cheaper than NumPy's own call.

#pragma once

#include "operands.h"

namespace tilefold::python::deferred {

class Shortcuts {
 public:
  /// Records the call, and gives its deferred result. Null if the call needs `record_call`.
  nb::object take(const Invocation& call) const;
  /// Notes the step that `record_call` has found for a call, if it can serve `take`.
  void learn(const Invocation& call, const Ref<const Step>& step);

 private:
  struct Entry {
    uint64_t kinds = 0;  ///< The dtype and rank of each argument.
    Ref<const Step> step;
  };

  std::array<Entry, 8> entries_;
  size_t turn_ = 0;
};

}  // namespace tilefold::python::deferred
