#include "engine/call.h"

#include <algorithm>
#include <atomic>

#include "engine/bands.h"
#include "engine/devices.h"
#include "engine/overwriting.h"
#include "engine/plan_cache.h"
#include "engine/steps.h"
#include "runtime/allocator.h"
#include "runtime/progress.h"
#include "runtime/thread_pool.h"
#include "shape/canonical.h"
#include "shape/memory.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// Whether an allocation could fail in the middle of a run, when some results have been stored already.
bool may_run_out_of_memory(const Plan& plan) {
  // With overcommit and no limit, the system refuses only what is larger than all its memory.
  constexpr int64_t kAlwaysGrantedBytes = int64_t{256} << 20;
  // Covers small allocations, and a rescue kernel, which is compiled during the run if the data overflows.
  constexpr int64_t kSlackBytes = int64_t{32} << 20;
  // A smaller call would be slowed by asking the system for its limits, so it reuses the previous answer.
  constexpr double kMinWorkToAsk = 1 << 20;
  enum class Limit : uint8_t { Unknown, None, Some };
  static constinit std::atomic<Limit> limit = Limit::Unknown;

  if (plan.compiled.working_bytes == 0) return false;
  if (plan.work >= kMinWorkToAsk || limit == Limit::Unknown) limit = is_memory_limited() ? Limit::Some : Limit::None;
  if (limit == Limit::None && plan.compiled.working_bytes <= kAlwaysGrantedBytes) return false;
  if (plan.work >= kMinWorkToAsk) start_workers(plan.threads);
  return !has_room_for(plan.compiled.working_bytes + kSlackBytes);
}

/// Whether the input's strides may affect an order of accumulation, so that reading a dense copy would change bits.
bool affects_order(const Program& program, int64_t input) {
  return std::ranges::any_of(program.kernels, [&](const Kernel& kernel) {
    return std::ranges::any_of(kernel.stages, [&](const auto& stage) {
      return std::ranges::any_of(stage->operands, [&](const Operand& operand) {
        return operand.buffer == input && (stage->has_folds() || &operand == stage->operands.data());
      });
    });
  });
}

void expect_data(const CallArguments& arguments) {
  const auto lacks_data = [](const auto* view) { return view->data == nullptr && view->size() > 0; };
  if (std::ranges::any_of(arguments.arrays, lacks_data) || std::ranges::any_of(arguments.outs, lacks_data))
    throw TypeError("an array has no data; only explain takes a Spec");
}

}  // namespace

Call::Call(const Formula& formula, const CallArguments& arguments)
    : arguments_(arguments), device_(device_of(arguments)), plan_(plan_for(formula, arguments, device_)) {
  if (arguments.outs.size() > 0 && holds()) protect_outs(formula);
}

void Call::protect_input(int64_t input, int64_t out) {
  const View& array = *arguments_.arrays[input];
  const MutableView& target = *arguments_.outs[out];
  if (!may_overlap(array, target) ||
      are_interleaved(array, reinterpret_cast<intptr_t>(array.data), bytes_of(array.dtype), target,
                      reinterpret_cast<intptr_t>(target.data), bytes_of(target.dtype))) {
    return;
  }
  is_in_place_ = true;
  if (array.data == target.data && works_in_place(plan_->program, input, arguments_.arrays.size() + out)) return;
  if (array.size() > target.size() / 8 || affects_order(plan_->program, input)) {
    is_staged_ = true;
  } else if (std::ranges::count(copied_, input) == 0) {
    copied_.push_back(input);
  }
}

void Call::protect_outs(const Formula& formula) {
  const auto& [arrays, scalars, outs] = arguments_;
  const Program& program = plan_->program;
  for (int64_t i = 0; i < outs.size(); ++i) {
    for (int64_t other = 0; other < i; ++other) {
      if (may_share_bytes(*outs[other], *outs[i]))
        fail<ValueError>("two arrays of out overlap: those of results {} and {} share memory", other, i);
    }
    for (int64_t input = 0; input < arrays.size(); ++input) protect_input(input, i);
  }
  if (is_staged_ && is_host(device_)) bands_ = Bands::for_call(formula, arguments_);
  if (bands_) {
    is_staged_ = false;
    copied_.clear();
    return;
  }
  // A custom body may throw on any tile, and a dry run would call it twice.
  is_staged_ = is_staged_ || calls_bodies() || (is_host(device_) && may_run_out_of_memory(*plan_));
  if (!is_staged_ && may_fail(program)) {
    const bool is_one_stage = program.kernels.size() == 1 && program.kernels[0].stages.size() == 1;
    has_dry_run_ = is_one_stage && !program.kernels[0].stages[0]->is<ScatterStage>() && is_host(device_) &&
                   outs[0]->size() >= kLargeAllocationBytes / bytes_of(outs[0]->dtype);
    is_staged_ = !has_dry_run_;
  }
  if (is_staged_ || !copied_.empty()) plan_again(formula);
}

void Call::plan_again(const Formula& formula) {
  CallArguments changed = arguments_;
  std::vector<MutableView> outs(changed.outs.size());
  std::vector<View> copies(changed.arrays.size());
  if (is_staged_) copied_.clear();
  for (int64_t i = 0; is_staged_ && i < changed.outs.size(); ++i)
    changed.outs[i] = &(outs[i] = {nullptr, dense_like(*changed.outs[i])});
  for (const int64_t i : copied_) changed.arrays[i] = &(copies[i] = {nullptr, dense_like(*changed.arrays[i])});
  plan_ = plan_for(formula, changed, device_);
}

void Call::run(void* const* results, const std::shared_ptr<void>& owner) const {
  if (is_host(device_)) return store(results, owner);
  // On a GPU, a null address would make every later call of the process fail, other libraries' too.
  expect_data(arguments_);
  for (int64_t i = 0; i < result_count(); ++i) {
    if (results[i] == nullptr && result(i).size() > 0) throw TypeError("a result was given no memory");
  }
  order_streams(arguments_, device_, Turn::Before);
  store(results, owner);
  order_streams(arguments_, device_, Turn::After);
}

void Call::store(void* const* results, const std::shared_ptr<void>& owner) const {
  if (has_dry_run_) launch(results, RunMode::DryRun, owner);
  if (!has_outs()) return launch(results, RunMode::Store, owner);
  if (!is_staged_) {
    const ScopedCallContext uninterrupted({CallContext::current().caller, false});
    if (bands_) return bands_->run(plan_->threads);
    return launch(results, is_in_place_ ? RunMode::StoreInPlace : RunMode::Store, owner);
  }
  std::vector<std::shared_ptr<void>> memory(result_count());
  std::vector<void*> staged(result_count());
  for (int64_t i = 0; i < result_count(); ++i)
    staged[i] = (memory[i] = allocate_for(planned_result(i), device_, i)).get();
  memory.push_back(owner);
  launch(staged.data(), RunMode::Store, std::make_shared<decltype(memory)>(memory));
  for (int64_t i = 0; i < result_count(); ++i)
    copy_array({staged[i], planned_result(i), device_}, {results[i], result(i), device_});
}

std::vector<Array> Call::run() const {
  expect_data(arguments_);
  std::vector<Array> results;
  SmallVector<void*, 4> addresses;
  for (int64_t i = 0; i < result_count(); ++i) {
    const std::shared_ptr<void> memory = has_outs() ? arguments_.outs[i]->owner() : allocate_for(result(i), device_, i);
    addresses.push_back(has_outs() ? arguments_.outs[i]->data : memory.get());
    results.emplace_back(MutableView(addresses[i], result(i), device_), memory);
  }
  run(addresses.data());
  return results;
}

void Call::launch(void* const* results, RunMode mode, const std::shared_ptr<void>& owner) const {
  const ScratchUse scratch;
  const Program& program = plan_->program;
  const std::optional<ScalarBits>& fixed = plan_->fixed_scalars;
  const ScalarBits scalars = fixed ? ScalarBits() : scalars_of(program, arguments_.scalars);

  SmallVector<void*, 16> buffers;
  // Inputs are only read, though they share the list with the outputs.
  for (const View* array : arguments_.arrays) buffers.push_back(const_cast<void*>(array->data));
  for (int64_t i = 0; i < result_count(); ++i) buffers.push_back(results[i]);
  while (buffers.size() < std::ssize(program.buffers)) buffers.push_back(nullptr);

  std::vector<std::shared_ptr<void>> owners(copied_.empty() && !calls_bodies() ? 0 : program.buffers.size());
  if (calls_bodies()) std::fill_n(owners.begin(), arguments_.arrays.size() + result_count(), owner);
  const Frame frame{buffers.data(), fixed ? fixed->data() : scalars.data(), mode, device_, arguments_.scalars,
                    owners.data()};
  for (const int64_t input : copied_) {
    const Spec& dense = program.buffers[input].spec;
    buffers[input] = (owners[input] = allocate_for(dense, device_)).get();
    copy_array(*arguments_.arrays[input], {buffers[input], dense, device_});
  }
  Progress* const progress = Progress::watching();
  double done = 0;
  for (const LaunchStep& step : plan_->compiled.steps) {
    if (progress != nullptr && step.work > 0)
      progress->begin_step(done / plan_->step_work, (done + step.work) / plan_->step_work);
    done += step.work;
    poll_caller();
    run_step(step, program, frame, buffers.data(), owners,
             [&](const Spec& spec) { return allocate_for(spec, device_); });
  }
}

}  // namespace tilefold
