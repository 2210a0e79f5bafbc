#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "numpy_api.h"
#include "ops/statistics/statistics.h"
#include "scalar/number.h"
#include "tilefold/reduce.h"

namespace tilefold::python {

/// The arguments of one call to a reduction, as Python gave them. None counts as not given.
class Arguments {
 public:
  enum Name : uint8_t { X, Axis, Keepdims, Where, Out, Dtype, Initial, Correction, Ddof, MinCount, Ord, Count };

  /// From a vectorcall. Unknown keywords are set aside, since they may be spellings that Python translates.
  Arguments(const ReductionInfo& reduction, PyObject* const* values, Py_ssize_t positional, PyObject* keywords);
  Arguments(const ReductionInfo& reduction, const nb::dict& by_name);

  /// Null if not given.
  nb::handle operator[](Name name) const { return values_[name] == Py_None && name != X ? nullptr : values_[name]; }
  bool has_unknown_keywords() const { return unknown_.is_valid(); }
  /// All that were given, also None and those with unknown keywords.
  nb::dict by_name() const;
  /// Converts all but the arrays.
  void convert_into(ReduceArgs& args) const;

 private:
  void set(const ReductionInfo& reduction, size_t name, PyObject* keyword, PyObject* value);

  std::array<PyObject*, Count> values_ = {};
  nb::object unknown_;  ///< A dict, or null.
};

/// Any Python integer that fits. `name` is the argument's, for errors.
int64_t int64_from(nb::handle value, std::string_view name, std::string_view expected = "an integer");

/// An integer, a tuple or list of them, or None for all.
Axes axes_from(nb::handle axis);

/// A float, a bool, an int that 64 bits hold, or a NumPy scalar; nothing for any other value.
std::optional<Number> number_from(nb::handle value);
/// Whether the number is Python's own.
bool is_weak(nb::handle number);

Reduction reduction_named(std::string_view name);

/// The parameter list, as `inspect.signature` reads it from a docstring.
std::string text_signature(const ReductionInfo& reduction);

}  // namespace tilefold::python
