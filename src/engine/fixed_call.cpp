#include "engine/fixed_call.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/overwriting.h"
#include "runtime/allocator.h"
#include "runtime/scratch.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

int64_t dense_bytes(const Spec& array) { return checked_mul(array.size(), bytes_of(array.dtype)); }

}  // namespace

/// Memory for copies of inputs. A small call cannot afford to allocate it.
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
    reaches_.push_back(buffer.spec.size() > 0 ? Reach{begin, end} : Reach());
  }
}

int64_t FixedCall::working_bytes() const {
  int64_t bytes = compiled_.working_bytes;
  for (const auto& [begin, end] : reaches_) bytes += end - begin;
  return bytes;
}

void FixedCall::prepare(const BackendImpl& backend, std::span<const uint64_t> scalars) {
  for (const LaunchStep& step : compiled_.steps) step.executable->compile_ahead(Ahead::ChecksAndRescues);
  if (!may_fail_) shortcut_ = backend.shortcut(program_, compiled_, scalars);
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
        const auto [begin, end] = reaches_[other];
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
  const Frame frame{.scalars = scalars, .mode = set_inputs_apart(addresses, copies)};
  if (copies.count > 0 && try_shortcut(addresses.data())) return;
  may_fail_ ? launch_or_restore(addresses, frame) : launch(addresses, frame);
}

void FixedCall::launch_or_restore(Addresses& arrays, const Frame& frame) const {
  WorkVector<std::shared_ptr<void>> saved;
  saved.reserve(array_count() - input_count_);
  for (int64_t i = input_count_; i < array_count(); ++i)
    copy_elements({arrays[i], spec(i)},
                  {saved.emplace_back(allocate(dense_bytes(spec(i)))).get(), dense_like(spec(i))});
  try {
    launch(arrays, frame);
  } catch (...) {
    for (int64_t i = input_count_; i < array_count(); ++i)
      copy_elements({saved[i - input_count_].get(), dense_like(spec(i))}, {arrays[i], spec(i)});
    throw;
  }
}

void FixedCall::launch(Addresses& buffers, Frame frame) const {
  const ScratchUse scratch;
  const int64_t temporaries = std::ssize(program_.buffers) - array_count();
  std::fill_n(buffers.grow_by(temporaries), temporaries, nullptr);
  frame.buffers = buffers.data();
  WorkVector<std::shared_ptr<void>> owners;
  for (const LaunchStep& step : compiled_.steps) {
    if (!step.made.empty()) owners.resize(program_.buffers.size());
    for (const int64_t buffer : step.made)
      buffers[buffer] = (owners[buffer] = allocate(dense_bytes(spec(buffer)))).get();
    step.executable->run(frame);
    for (const int64_t buffer : step.freed) owners[buffer].reset();
  }
}

}  // namespace tilefold
