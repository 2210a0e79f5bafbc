#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "tilefold/series.h"

namespace tilefold {

/// Sums over windows and groups are kept in this dtype.
inline constexpr DType kWide = DType::Float64;

/// The elements of an array that windows and groups count: those that are not NaN, and that `where` does not leave out.
class Observations {
 public:
  Observations(const Tensor& x, const std::optional<Tensor>& where);

  Term array() const { return x_; }
  /// 1 for each, and 0 for the other elements.
  Term ones(DType dtype) const;
  /// In the dtype of `otherwise`, which the other elements become.
  Term values(Number otherwise) const;

 private:
  Graph& graph_;
  Term x_;
  Term counts_;
};

/// 0 unless given, as a float64. Throws a TypeError if the summary takes none.
Term ddof_of(Summary summary, const std::optional<Tensor>& ddof);

/// A known integer that must lie between two others. An error says that it is "given as" `name`, and what was
/// `expected`.
Term bounded(const Tensor& number, std::string_view name, Term least, Term most, std::string_view expected);

}  // namespace tilefold
