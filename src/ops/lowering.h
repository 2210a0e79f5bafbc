#pragma once

#include <optional>
#include <unordered_map>

#include "ops/operation.h"

namespace tilefold {

/// What an operation lowers itself with: the graph of maps, folds and scans so far, and the term of each tensor in it.
///
/// A tensor has the dtype that NumPy would give it. Its term has the one that it is held in, which for the result of
/// half-precision arithmetic is float32.
class Lowering {
 public:
  /// Larger unsigned integers are clamped to this, which is out of bounds for any array.
  static constexpr int64_t kLargestIndex = int64_t{1} << 62;

  explicit Lowering(Graph& graph) : graph_(graph) {}

  /// Its operands must have been added or defined.
  void add(const Operation& operation);
  void define(const Tensor& x, Term term);

  Graph& graph() const { return graph_; }
  Term operator[](const Tensor& x) const;
  std::optional<Term> operator[](const std::optional<Tensor>& x) const;

  /// As arithmetic in `dtype` takes it. A weak integer must fit. A weak number beside halves is rounded to a half, as
  /// in NumPy, unless it would overflow or vanish.
  Term promoted(const Tensor& x, DType dtype) const;
  /// In the dtype that `dtype` is computed in. Any integer must fit.
  Term exactly_as(const Tensor& x, DType dtype) const;
  /// A host integer as an int64.
  Term integer(const Tensor& x) const;
  std::optional<Term> integer(const std::optional<Tensor>& x) const;
  /// The same for one that must lie between two others. An error says that it is "given as" `name`, and what was
  /// `expected`.
  Term bounded(const Tensor& x, std::string_view name, Term min, Term max, std::string_view expected) const;

 private:
  Graph& graph_;
  std::unordered_map<const Operation*, Terms> terms_;
};

}  // namespace tilefold
