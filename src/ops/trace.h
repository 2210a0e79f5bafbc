#pragma once

#include <cstdint>
#include <string>

#include "graph/binding.h"
#include "graph/graph.h"
#include "runtime/float_mode.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// The most operations in one traced function.
inline constexpr int64_t kMaxOperations = 10'000;

/// Records what this thread does with Tensors while it lives. It binds each node to the present call at once, so that
/// an error comes from the line that caused it.
///
/// A Tensor has the dtype that NumPy would give it. Its Term has the one that it is held in, which for the result of
/// half-precision arithmetic is float32.
class Trace {
 public:
  explicit Trace(std::string name);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static bool is_active();
  /// Throws a TypeError if nothing is being traced.
  static Trace& current();

  Tensor input(std::string name, const Spec& example);
  /// A weak number that arrives with each call.
  Tensor scalar(Number example);
  Graph finish(const Tensors& results) &&;

  Graph& graph() { return graph_; }
  Term term(const Tensor& tensor) const;
  Tensor tensor(Term term, DType dtype, bool is_weak = false);
  /// As `tensor`, for the result of an operation, which counts towards the limit.
  Tensor result(Term term, DType dtype, bool is_weak = false);

  /// As an int64. Throws a TypeError, which calls it `what`, unless the tensor is a known integer.
  Term known_integer(const Tensor& tensor, std::string_view what);
  /// Guards the graph against any other value.
  Number value(Term known);

 private:
  DefaultFloatMode float_mode_;  ///< Constants are folded while tracing, and must not depend on the caller's mode.
  Trace* outer_;
  uint64_t serial_;
  Graph graph_;
  Binding binding_{{}, {}};
  int64_t operations_ = 0;
};

}  // namespace tilefold
