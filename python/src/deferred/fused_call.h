#pragma once

#include "scope.h"

namespace tilefold::python::deferred {

/// What a fused function's calls share.
struct FusedFunction {
  std::string name;
  bool needs_real_scalars = false;
  bool uses_jax = false;
  nb::object array_finder;  ///< None, or gives the arrays that it can reach under other names.
  std::shared_ptr<int64_t> long_formulas = std::make_shared<int64_t>();  ///< As in Scope.
};

/// The beginning and the end of one call of a fused function. Python calls the function in between. All members
/// but the destructor need a Turn.
class FusedCall {
 public:
  /// `on_break` and `on_flush` are as in Scope, or None.
  FusedCall(const FusedFunction& function, bool is_strict, nb::object on_break, nb::object on_flush);
  FusedCall(const FusedCall&) = delete;
  FusedCall& operator=(const FusedCall&) = delete;
  ~FusedCall();

  /// Defers an argument's `ndarray`, GpuArray or Spec. For another library, `original` is its own array.
  nb::object defer(nb::handle array, nb::handle library, nb::handle original);
  /// Notes an argument that is not deferred, and through which another may change: an `ndarray` of any kind.
  void expose(nb::handle array);
  void use_real_scalars() { scope_->has_real_scalars = true; }
  /// Defers the NumPy arrays. Gives None, and does nothing, unless all else is numbers, strings and None.
  nb::object defer_all(const nb::tuple& arguments);

  /// Takes a deferred or a plain array. The caller should drop it before `finish`, so that nothing more than the result
  /// is computed: a slice, say, and not the array that it is of.
  void add_result(nb::handle result);
  /// Computes the results, into `outs` if there are any, and makes real whatever else is still referred to. Gives the
  /// results as NumPy's arrays and scalars, or GpuArrays. With `on_flush`, they are only planned.
  nb::list finish(const nb::tuple& outs);
  /// Ends a call that has raised.
  void abandon(bool computes);

 private:
  bool is_new_memory(size_t index) const;
  /// What is still to be computed, with a copy in place of each result that is not new memory.
  Values results_and_survivors();
  void store_results(const nb::tuple& outs);
  void try_to_settle_the_rest();
  void close();

  Ref<Scope> scope_;
  Scope* outer_;
  Values results_;
};

/// A whole call, for arguments that `defer_all` takes and no `out`. For others, and inside another call, it does
/// nothing and gives back `finish_result`, which no function would return. A result other than one deferred array goes
/// to `finish_result`, in a list that it empties.
nb::object call_simply(nb::handle function, const FusedFunction& shared, const nb::tuple& arguments,
                       nb::handle finish_result);

/// Whether `defer_all` would defer it.
bool is_deferrable(nb::handle object);

}  // namespace tilefold::python::deferred
