#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ops/pullback.h"
#include "ops/statistics/summary_call.h"

namespace tilefold {

/// A domain as gradients see it: which elements are members of which results. An element belongs to one result along
/// axes or in groups, and to many in windows. A statistic's gradient (gradients.h) is a sum over those pairs, and so is
/// written once for all of them.
class Members {
 public:
  /// Takes some tensors with a value for each element, and some with one for each result, lined up pair by pair.
  using PairTerm = std::function<Tensor(const Tensors& elements, const Tensors& results)>;

  /// An element counts where `kept`, if that is given.
  explicit Members(std::optional<Tensor> kept) : kept_(std::move(kept)) {}
  Members(const Members&) = delete;
  Members& operator=(const Members&) = delete;
  virtual ~Members() = default;

  /// Applies the rule of the statistic that an operation has taken of these members.
  void pull_back(Pullback& back, const SummaryCall& call) const;

  /// Another statistic of the same members. The call's own mask is ignored.
  Tensor statistic(SummaryCall call) const;
  /// For each result, how many members it has, in the dtype of `x`.
  virtual Tensor count(const Tensor& x) const;

  /// For each result, the sum of a term over its members.
  virtual Tensor sum_for_results(const Tensors& elements, const Tensors& results, const PairTerm& term) const = 0;
  /// For each element, the sum of a term over the results that it is a member of. It is 0 if there are none. If the
  /// results have a first dimension for `q`, so has the sum. `elements` is not empty.
  virtual Tensor sum_for_elements(const Tensors& elements, const Tensors& results, const PairTerm& term) const = 0;

  // Three such sums, which some domains have a better way to.

  /// The term is the result's `weight`.
  virtual Tensor sum_of_weights(const Tensor& x, const Tensor& weight) const;
  /// The term is `weight * (x - mean) / scale`.
  virtual Tensor sum_of_deviations(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& scale) const;
  /// The term is `weight` times the product of the other members.
  virtual Tensor sum_of_cofactors(const Tensor& x, const Tensor& weight) const;

  /// The mean of each result's members, and what rounding took from it.
  Tensors centre_of(const Tensor& x) const;
  /// Shares each result's weight equally among its members that equal its `target`.
  Tensor shared_among_equals(const Tensor& x, const Tensor& target, const Tensor& weight) const;
  /// With 1 for the results that pass no gradient, so that their NaN or 0 reaches no later derivative.
  virtual Tensor where_defined(const Tensor& of_results) const { return of_results; }
  /// With 0 for the elements that are left out, likewise.
  Tensor cleaned(const Tensor& x) const { return masked(x, kept_); }

 protected:
  const std::optional<Tensor>& kept() const { return kept_; }
  virtual Tensor statistic_with_mask(const SummaryCall& call) const = 0;

 private:
  std::optional<Tensor> kept_;
};

/// The mask of the elements that count. It is empty if all do.
std::optional<Tensor> kept_elements(const SummaryCall& call, bool skips_nan);

/// The results of these members lack the `dropped` axes.
std::unique_ptr<Members> members_along_axes(AxisSet axes, AxisSet dropped, std::optional<Tensor> kept);

/// The int64 labels have the elements' rank. `kept` is false at least for the negative ones.
std::unique_ptr<Members> members_of_groups(const Tensor& labels, AxisSet axes, int64_t count, const Tensor& kept);

}  // namespace tilefold
