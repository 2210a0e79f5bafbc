#include "engine/call.h"

#include <array>
#include <bit>

#include "engine/error_context.h"
#include "layout/memory.h"
#include "runtime/allocator.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

std::shared_ptr<void> allocate_for(const Spec& dense) {
  return allocate(checked_mul(dense.size(), bytes_of(dense.dtype)));
}

}  // namespace

Call::Call(Reduction reduction, const View& x, const ReduceArgs& args) : x_(x), args_(args) {
  request_ = request_of(reduction, x, args);
  plan_ = plan_for(request_);
  if (!args.out) return;
  const auto overlaps_out = [&](const std::optional<View>& input) { return input && may_overlap(*input, *args.out); };
  const bool may_fail = !plan_->kernel->sweeps.back().checks.empty();
  const bool is_small = args.out->size() < kLargeAllocationBytes / bytes_of(args.out->dtype);
  is_staged_ = (may_fail && is_small) || overlaps_out(x) || overlaps_out(args.where) || overlaps_out(args.unless);
  is_rehearsed_ = may_fail && !is_staged_;
  if (!is_staged_) return;
  request_.out = nullptr;
  plan_ = plan_for(request_);
}

void Call::run(void* result) const {
  if (is_rehearsed_) launch(result, RunMode::Rehearse);
  if (!is_staged_) return launch(result);
  const std::shared_ptr<void> staged = allocate_for(plan_->result);
  launch(staged.get());
  copy_elements({staged.get(), plan_->result}, {result, this->result()});
}

void Call::launch(void* result, RunMode mode) const {
  std::array<void*, 7> operands = {};
  size_t count = 0;
  // Inputs are only read, though they share the list with the output.
  const auto add = [&](const void* address) { operands[count++] = const_cast<void*>(address); };
  add(x_.data);
  if (args_.where) add(args_.where->data);
  if (args_.unless) add(args_.unless->data);
  uint64_t initial = 0;
  if (args_.initial) {
    initial_value(*args_.initial, request_.signature.result).store(&initial, false);
    add(&initial);
  }
  if (args_.correction && request_.signature.has_correction) add(&*args_.correction);
  if (args_.min_count && request_.signature.has_min_count) add(&*args_.min_count);
  add(result);

  if (!plan_->executable) return;
  if (const uint64_t failed = plan_->executable->run({operands.data(), count}, mode)) {
    throw ValueError(plan_->kernel->sweeps.back().checks[std::countr_zero(failed)].message);
  }
}

Array apply(Reduction reduction, const View& x, const ReduceArgs& args) try {
  const Call call(reduction, x, args);
  if (args.out) {
    call.run(args.out->data);
    return Array(*args.out);
  }
  std::shared_ptr<void> memory = allocate_for(call.result());
  const MutableView result(memory.get(), call.result());
  call.run(result.data);
  return Array(result, std::move(memory));
} catch (...) {
  rethrow_naming(info_of(reduction).name);
}

}  // namespace tilefold
