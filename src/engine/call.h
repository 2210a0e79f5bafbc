#pragma once

#include <memory>

#include "engine/plan.h"

namespace tilefold {

/// A reduction whose arguments have been checked and whose plan has been found. The caller provides the result's
/// memory, so that a binding can use its own arrays. It refers to `x` and `args`.
class Call {
 public:
  Call(Reduction reduction, const View& x, const ReduceArgs& args);

  /// The result's dtype and layout: those of `out`, if it was given.
  const Spec& result() const { return args_.out ? *args_.out : plan_->result; }

  /// `result` is the address of the result's first element.
  void run(void* result) const;

 private:
  void launch(void* result, RunMode mode = RunMode::Store) const;

  const View& x_;
  const ReduceArgs& args_;
  Request request_;
  std::shared_ptr<const Plan> plan_;
  /// The result is made elsewhere and then copied, as `out` overlaps an input or must survive a failed check.
  bool is_staged_ = false;
  /// `out` must survive a failed check, and is too large to stage.
  bool is_rehearsed_ = false;
};

}  // namespace tilefold
