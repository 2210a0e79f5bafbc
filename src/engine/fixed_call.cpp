#include "engine/fixed_call.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/overwriting.h"
#include "engine/steps.h"
#include "runtime/allocator.h"
#include "runtime/scratch.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {

/// Memory for copies of arrays. A small call cannot afford to allocate it.
struct FixedCall::Copies {  // NOLINT(*-member-init)
  std::byte* add(int64_t bytes) {
    ++count;
    if (bytes > std::ssize(near) - used) return static_cast<std::byte*>(far.emplace_back(allocate(bytes)).get());
    return near.data() + std::exchange(used, used + ceil_align(bytes, kAlignment));
  }

  static constexpr int64_t kAlignment = 64;
  alignas(kAlignment) std::array<std::byte, 4096> near;
  WorkVector<std::shared_ptr<void>> far;
  int64_t used = 0;
  int64_t count = 0;
};

FixedCall::FixedCall(Program program, CompiledProgram compiled)
    : program_(std::move(program)), compiled_(std::move(compiled)), may_fail_(may_fail(program_)) {
  for (const Buffer& buffer : program_.buffers) {
    if (buffer.kind == Buffer::Kind::Temporary) break;
    if (buffer.kind == Buffer::Kind::Input) ++input_count_;
    const auto [begin, end] = bounds_of({nullptr, buffer.spec});
    reaches_.push_back(buffer.spec.size() > 0 ? Reach{begin, end, dense_bytes(buffer.spec)} : Reach());
  }
}

int64_t FixedCall::working_bytes() const {
  int64_t bytes = compiled_.working_bytes;
  for (const Reach& reach : reaches_) bytes += reach.end - reach.begin;
  return bytes;
}

void FixedCall::prepare(const BackendImpl& backend, std::span<const uint64_t> scalars) {
  for (const LaunchStep& step : compiled_.steps) step.executable->compile_ahead(Ahead::ChecksAndRescues);
  shortcut_ = backend.shortcut(program_, compiled_, scalars);
}

RunMode FixedCall::set_inputs_apart(Addresses& arrays, Copies& copies) const {
  RunMode mode = RunMode::Store;
  for (int64_t result = input_count_; result < array_count(); ++result) {
    for (int64_t other = 0; other < result; ++other) {
      if (!overlap(arrays.data(), other, result)) continue;
      // The steps may have to be run after a shortcut, which must therefore leave the inputs whole.
      if (other < input_count_ && arrays[other] == arrays[result] && shortcut_.run == nullptr &&
          works_in_place(program_, other, result)) {
        mode = RunMode::StoreInPlace;
      } else if (other < input_count_) {
        const auto [begin, end, own_bytes] = reaches_[other];
        std::byte* const copy = copies.add(end - begin);
        std::memcpy(copy, static_cast<std::byte*>(arrays[other]) + begin, end - begin);
        arrays[other] = copy - begin;
      } else if (may_share_bytes({arrays[other], spec(other)}, {arrays[result], spec(result)})) {
        fail<ValueError>("results {} and {} share memory", other - input_count_, result - input_count_);
      }
    }
  }
  return mode;
}

void FixedCall::run(void* const* arrays, const uint64_t* scalars) const {
  Addresses addresses;
  std::copy_n(arrays, array_count(), addresses.grow_by(array_count()));
  Copies copies;
  const Frame frame{.scalars = scalars,
                    .mode = are_apart(arrays) ? RunMode::Store : set_inputs_apart(addresses, copies)};
  if (may_fail_) return launch_or_restore(addresses, frame, copies);
  // With no copies, the caller has tried it already.
  if (copies.count == 0 || !run_shortcut(addresses.data())) launch(addresses, frame);
}

void FixedCall::copy_result(int64_t array, void* result, void* saved, bool restores) const {
  const auto [begin, end, own_bytes] = reaches_[array];
  if (own_bytes == end - begin) {
    void* const first = static_cast<std::byte*>(result) + begin;
    std::memcpy(restores ? first : saved, restores ? saved : first, own_bytes);
    return;
  }
  const MutableView own(result, spec(array));
  const MutableView copy(saved, dense_like(spec(array)));
  copy_elements(restores ? copy : own, restores ? own : copy);
}

void FixedCall::launch_or_restore(Addresses& arrays, const Frame& frame, Copies& copies) const {
  Addresses saved;
  for (int64_t i = input_count_; i < array_count(); ++i) {
    saved.push_back(copies.add(reaches_[i].own_bytes));
    copy_result(i, arrays[i], saved[i - input_count_], /*restores=*/false);
  }
  try {
    if (!run_shortcut(arrays.data())) launch(arrays, frame);
  } catch (...) {
    for (int64_t i = input_count_; i < array_count(); ++i)
      copy_result(i, arrays[i], saved[i - input_count_], /*restores=*/true);
    throw;
  }
}

void FixedCall::launch(Addresses& buffers, Frame frame) const {
  const ScratchUse scratch;
  const int64_t temporaries = std::ssize(program_.buffers) - array_count();
  std::fill_n(buffers.grow_by(temporaries), temporaries, nullptr);
  frame.buffers = buffers.data();
  WorkVector<std::shared_ptr<void>> owners;
  for (const LaunchStep& step : compiled_.steps)
    run_step(step, program_, frame, buffers.data(), owners,
             [](const Spec& spec) { return allocate(dense_bytes(spec)); });
}

}  // namespace tilefold
