#pragma once

#include <memory>
#include <vector>

#include "engine/plan.h"
#include "tilefold/array.h"

namespace tilefold {

/// A call whose arguments have been checked and whose plan has been found. The caller provides the results' memory,
/// so that a binding can use its own arrays. It refers to `arguments`.
class Call {
 public:
  Call(const Formula& formula, const CallArguments& arguments);

  /// With a plan of the caller's, for host arrays. Nothing protects `outs` from an overlap or a failure.
  Call(std::shared_ptr<const Plan> plan, const CallArguments& arguments)
      : arguments_(arguments), plan_(std::move(plan)) {}

  /// False if the formula was traced for other numbers or shapes. Nothing else may then be asked.
  bool holds() const { return plan_->holds; }
  /// As Stage::work.
  double work() const { return plan_->work; }
  bool has_outs() const { return arguments_.outs.size() > 0; }
  /// Whether it has a custom operation, which may take any time and call anything.
  bool calls_bodies() const { return plan_->calls_bodies; }
  /// Where the results go too.
  const Device& device() const { return device_; }
  int64_t result_count() const { return plan_->result_count; }
  /// A result's dtype and layout: those of its `out`, if there is one.
  const Spec& result(int64_t index) const {
    return arguments_.outs.size() > 0 ? *arguments_.outs[index] : planned_result(index);
  }

  /// Takes the address of each result's first element. A body that keeps a view of the caller's arrays shares `owner`.
  void run(void* const* results, const std::shared_ptr<void>& owner = {}) const;
  /// Into `outs`, or else new memory.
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
  /// The results are made elsewhere and then copied, as an `out` overlaps an input or must survive a failure.
  bool is_staged_ = false;
  /// An `out` must survive a failed check, and is too large to stage.
  bool has_dry_run_ = false;
  bool is_in_place_ = false;
  std::vector<int64_t> copied_;  ///< Small inputs that an `out` overlaps. The plan is for dense copies of them.
};

}  // namespace tilefold
