#pragma once

#include <functional>
#include <string_view>

#include "algebra/power_sums.h"
#include "graph/graph.h"
#include "tilefold/summaries.h"

namespace tilefold {

/// A quantile lies `Weight` of the way from a `Lower` element to an `Upper` one. Its gradient asks for those.
enum class QuantilePart : uint8_t { Whole, Lower, Upper, Weight };

/// What a statistic is taken of. All but `x` are set only for those that have them.
struct Variables {
  Term x;
  std::optional<Term> y = {};  ///< It has the shape of `x`.
  std::optional<Term> q = {};  ///< A number or a vector.
  Term ddof = {};
  DType result = DType::Bool;
  QuantileMethod method = {};
  bool is_biased = true;
  bool is_excess = true;
  QuantilePart part = QuantilePart::Whole;
};

/// The sums that a statistic of moments is computed from.
struct Moments {
  Value weight;
  Value freedom;  ///< What `ddof` leaves of the weight.
  std::function<Value(int x_power, int y_power)> central_sum;
};
/// Gives the statistic, and a number that shows whether its sums stayed in range (algebra/range_step.h).
using MomentFormula = Values (*)(const Moments& moments, const Variables& given);

/// The element of some rank, and the next. If the level is a vector, they have its dimension first.
struct Neighbours {
  Term lower;  ///< These two are keys (scalar/sort_keys.h).
  Term upper;
  Term count;                        ///< The number of elements that the rank was computed for.
  std::optional<Term> has_nan = {};  ///< If NaN is not left out.
};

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
  /// The first element for Min, and the last for Max.
  virtual Term element_at(Term /*x*/, End /*end*/) { refuse("first and last elements"); }
  virtual Term of_moments(const Variables& /*given*/, const PowerSums& /*sums*/, MomentFormula /*formula*/) {
    refuse("higher moments");
  }
  /// `rank` is that of a Selection (algebra/sort_query.h).
  virtual Neighbours neighbours(Term /*x*/, const Function& /*rank*/, Term /*level*/) { refuse("order statistics"); }
  /// Where each element stands among the others, from -1 for the lowest to 1 for the highest.
  virtual Term standing(Term /*x*/) { refuse("ranks"); }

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
