#pragma once

#include <memory>
#include <vector>

#include "engine/plan.h"
#include "tilefold/array.h"

namespace tilefold {

class Bands;

/// A call whose arguments have been checked and whose plan has been found. The caller provides the results' memory,
/// so that a language binding can use its own arrays. It refers to `arguments`.
///
/// An `out` array is left untouched if the call fails, and may overlap an input. `exp(x, out=x)` runs in place, while
/// `cumsum(x[::-1], out=x)` is *staged*: computed into a temporary, and then copied. A stencil that updates its own
/// input is staged a band at a time.
class Call {
 public:
  Call(const Formula& formula, const CallArguments& arguments);

  /// Uses the given plan, for arrays on the host. Nothing protects `outs` from an overlap or a failure.
  Call(std::shared_ptr<const Plan> plan, const CallArguments& arguments)
      : arguments_(arguments), plan_(std::move(plan)) {}

  /// False if the formula was traced for other numbers or shapes. No other member may then be called.
  bool holds() const { return plan_->holds; }
  /// Roughly how long it takes, in the unit of Stage::work.
  double work() const { return plan_->work; }
  bool has_outs() const { return arguments_.outs.size() > 0; }
  /// Whether it has a custom operation, which may take any time and call anything.
  bool calls_bodies() const { return plan_->calls_bodies; }
  /// Where the arrays are, and where the results must be.
  const Device& device() const { return device_; }
  int64_t result_count() const { return plan_->result_count; }
  /// A result's dtype and layout: those of its `out`, if there is one.
  const Spec& result(int64_t index) const {
    return arguments_.outs.size() > 0 ? *arguments_.outs[index] : planned_result(index);
  }

  /// Takes the address of each result's first element. `owner` keeps the caller's arrays alive for any custom body
  /// that holds on to a view of them.
  void run(void* const* results, const std::shared_ptr<void>& owner = {}) const;
  /// Stores into `outs` if there are any, and otherwise allocates the results.
  std::vector<Array> run() const;

 private:
  const Spec& planned_result(int64_t index) const {
    return plan_->program.buffers[arguments_.arrays.size() + index].spec;
  }
  void protect_input(int64_t input, int64_t out);
  void protect_outs(const Formula& formula);
  void plan_again(const Formula& formula);
  void store(void* const* results, const std::shared_ptr<void>& owner) const;
  void launch(void* const* results, RunMode mode, const std::shared_ptr<void>& owner) const;

  const CallArguments& arguments_;
  Device device_;
  std::shared_ptr<const Plan> plan_;
  /// Set if an `out` overlaps an input, or must survive a failure.
  bool is_staged_ = false;
  /// Set if an `out` must survive a failed check but is too large to stage. A first run then only makes the checks.
  bool has_dry_run_ = false;
  bool is_in_place_ = false;
  std::shared_ptr<const Bands> bands_;
  std::vector<int64_t> copied_;  ///< Small inputs that an `out` overlaps. The plan is for dense copies of them.
};

}  // namespace tilefold
