// Takes the arguments of a call apart. For `np.sum(x * 2, axis=1, keepdims=True)`:
//
//     operands    the deferred `x * 2`, and the number 1
//     signature   (a float32 matrix), axis=(an int), keepdims=True

#pragma once

#include <functional>

#include "api/traced_function.h"
#include "scope.h"

namespace tilefold::python::deferred {

/// A call, with borrowed references.
struct Invocation {
  static Invocation of(const nb::tuple& arguments, nb::handle keywords) {
    return {{PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()}, keywords};
  }

  std::span<PyObject* const> positional;
  nb::handle keywords = {};  ///< A dict, or null.
};

/// How the arguments of one function are read.
enum class Reading : uint8_t {
  Ordinary,
  Power,     ///< An exponent that has a cheaper form is part of the signature.
  Division,  ///< So is a literal that divides an integer array.
  Index,     ///< A tuple of integers holds operands. Elsewhere it is axes or a shape, and part of the signature.
};

class Operands {
 public:
  Operands(const Invocation& call, Reading reading);

  /// The scope of the first deferred array, or null.
  Scope* scope() const { return handles_.size() > 0 ? handles_[0]->scope.get() : nullptr; }
  std::span<Handle* const> handles() const { return {handles_.begin(), handles_.end()}; }
  /// Deferred and plain arrays, in order.
  std::span<PyObject* const> arrays() const { return {arrays_.begin(), arrays_.end()}; }
  const SmallVector<Number, 2>& numbers() const { return numbers_; }
  std::span<PyObject* const> number_objects() const { return {number_objects_.begin(), number_objects_.end()}; }
  std::string_view signature() const { return signature_.bytes(); }
  /// Whether an argument is something that the signature names only by its type, such as a function or a Series.
  bool has_unknown() const { return has_unknown_; }
  /// Whether an array has a dtype that no kernel takes.
  bool has_opaque_array() const { return has_opaque_array_; }
  /// The Library of the first deferred array that has one, or null. One that runs formulas comes before all others.
  nb::handle library() const;

  /// The positional and keyword arguments, with each array and number replaced.
  std::pair<nb::tuple, nb::dict> with_operands(const std::function<nb::object(nb::handle)>& replace) const;

 private:
  void add(PyObject* object, int depth);
  void add_handle(Handle& handle);
  void add_entries(nb::handle dict, int depth);
  void add_unknown(PyObject* object);
  bool add_flag(PyObject* object);
  nb::object replaced(nb::handle object, int depth, const std::function<nb::object(nb::handle)>& replace) const;
  bool is_taken_apart(PyObject* object, int depth) const;

  const Invocation& call_;
  Reading reading_;
  bool has_constant_;  ///< The second argument is part of the signature.
  SmallVector<Handle*, 4> handles_;
  SmallVector<PyObject*, 4> arrays_;
  SmallVector<Number, 2> numbers_;
  SmallVector<PyObject*, 2> number_objects_;
  CallSignature signature_;
  bool has_unknown_ = false;
  bool has_opaque_array_ = false;
};

/// The object with each deferred array in it, also in tuples, lists, slices and dicts, replaced. Containers without
/// one are not copied.
nb::object with_handles_replaced(nb::handle object, const std::function<nb::object(Handle&)>& replace);

}  // namespace tilefold::python::deferred
