#pragma once

#include <string_view>

#include "graph/graph.h"

namespace tilefold {

/// Says which elements count towards each result: all along some axes, a prefix, a moving window or a group.
///
/// A domain offers a few basic folds, each in the way that is quick and accurate for it: a variance takes two passes
/// over a leaf along an axis, and shifted moments in a window. Statistics (statistics.h) are written with these, and so
/// hold for every domain that has the folds they use. The others throw a TypeError.
///
/// Each fold takes the elements, which have the shape of the domain's array, and leaves out those that the caller's
/// `where`, a mask or a NaN excludes.
class Domain {
 public:
  enum class End : uint8_t { Min, Max };

  /// Errors call the operation by `name`.
  Domain(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}
  Domain(const Domain&) = delete;
  Domain& operator=(const Domain&) = delete;
  virtual ~Domain() = default;

  virtual Term sum(Term /*x*/) { refuse("sums"); }
  virtual Term product(Term /*x*/) { refuse("products"); }
  virtual Term mean(Term /*x*/) { refuse("means"); }
  /// The variance, or its root.
  virtual Term spread(Term /*x*/, bool /*takes_root*/) { refuse("variances"); }
  virtual Term extreme(Term /*x*/, End /*end*/) { refuse("extremes"); }
  virtual Term position_of_extreme(Term /*x*/, End /*end*/) { refuse("positions"); }
  /// How many elements are not left out.
  virtual Term count(Term /*x*/) { refuse("counts"); }
  /// Folds whether each element is nonzero, with Or, And or Add.
  virtual Term fold_truths(Term /*x*/, Op /*op*/) { refuse("truth values"); }
  virtual Term norm(Term /*x*/) { refuse("norms"); }
  virtual Term log_sum_exp(Term /*x*/) { refuse("logarithms of sums"); }

  static Op op_toward(End end) { return end == End::Max ? Op::Max : Op::Min; }
  Graph& graph() const { return graph_; }
  const std::string& name() const { return name_; }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    throw TypeError(name_ + " cannot take " + std::string(what));
  }

  Graph& graph_;
  std::string name_;
};

}  // namespace tilefold
