#include "backend/ascend/sim/copies.h"

#include <cstring>

#include "support/arithmetic.h"

namespace tilefold::ascend {
namespace {

using ascend_sim::LoopMode;
using ascend_sim::Transfer;

constexpr int64_t kLocalLimit = int64_t{1} << 21;
constexpr int64_t kGlobalLimit = int64_t{1} << 40;

void check(const Transfer& t, bool has_registers) {
  const int64_t global_limit = has_registers ? kGlobalLimit : int64_t{1} << 32;
  expect_within("a copy's blockCount", t.block_count, 0, 4095);
  expect_within("a copy's blockLen", t.block_len, 0, kLocalLimit - 1);
  expect(t.block_len % t.item_bytes == 0, "a copy's blockLen is {}, which is no multiple of its element's {} bytes",
         t.block_len, t.item_bytes);
  expect_within("a copy's srcStride", t.src_stride, t.is_load && has_registers ? -t.block_len : 0,
                t.is_load ? global_limit - 1 : 65535);
  expect_within("a copy's dstStride", t.dst_stride, 0, t.is_load ? 65535 : global_limit - 1);
  expect_within("a copy's rsv", t.reserved, 0, 0);
  expect_within("a copy's leftPadding", t.left_padding, 0, kBlockBytes / t.item_bytes);
  expect_within("a copy's rightPadding", t.right_padding, 0, kBlockBytes / t.item_bytes);
  expect(t.item_bytes < 8 || t.padding_value == 0, "a copy of 64-bit elements has a paddingValue other than 0");
}

/// Padding repeats the row's first element, unless the copy asks for padding and gives it a width.
void pad(const Transfer& t, Cells cells, int64_t bytes, const uint8_t* first_element) {
  const bool is_defined = t.pads && (t.is_compact || t.left_padding + t.right_padding > 0);
  for (int64_t byte = 0; byte < bytes; byte += t.item_bytes) {
    std::memcpy(cells.bytes + byte, is_defined ? static_cast<const void*>(&t.padding_value) : first_element,
                t.item_bytes);
    std::fill_n(cells.poison + byte, t.item_bytes, is_defined ? Poison::None : Poison::Padding);
  }
}

}  // namespace

void CopyEngine::set_loop_mode(bool is_load, const LoopMode* mode) {
  std::optional<LoopMode>& loops = is_load ? load_loops_ : store_loops_;
  loops.reset();
  if (mode == nullptr) return;
  for (int level = 0; level < 2; ++level) {
    const auto local = static_cast<int64_t>((is_load ? mode->dst_strides : mode->src_strides)[level]);
    const auto global = static_cast<int64_t>((is_load ? mode->src_strides : mode->dst_strides)[level]);
    expect_within("a copy's loop size", static_cast<int64_t>(mode->sizes[level]), 0, kLocalLimit - 1);
    expect_within("a copy's loop stride in global memory", global, 0, kGlobalLimit - 1);
    expect_within("a copy's loop stride in the Unified Buffer", local, 0, kLocalLimit - 1);
    expect(local % kBlockBytes == 0, "a copy's loop stride in the Unified Buffer is {}, which is not aligned to 32",
           local);
  }
  loops = *mode;
}

void CopyEngine::check_settled() const {
  expect(!load_loops_ && !store_loops_, "a SetLoopModePara has no ResetLoopModePara after it");
}

void CopyEngine::transfer(const Transfer& t) {
  check(t, pipes_.has_registers());
  if (t.block_count == 0 || t.block_len == 0) return;
  const int64_t start = local_.offset_of(t.local, kBlockBytes, "a copy");
  const Tick tick = pipes_.issue(t.is_load ? Pipe::Mte2 : Pipe::Mte3);
  const LoopMode loops = (t.is_load ? load_loops_ : store_loops_).value_or(LoopMode());
  const uint64_t* const local = t.is_load ? loops.dst_strides : loops.src_strides;
  const uint64_t* const global = t.is_load ? loops.src_strides : loops.dst_strides;
  for (uint64_t outer = 0; outer < loops.sizes[1]; ++outer) {
    for (uint64_t inner = 0; inner < loops.sizes[0]; ++inner) {
      copy_rows(t, start + static_cast<int64_t>(outer * local[1] + inner * local[0]),
                t.global + outer * global[1] + inner * global[0], start + local_.room_at(start), tick);
    }
  }
  ++counters_.copies;
}

void CopyEngine::copy_rows(const Transfer& t, int64_t local, uint8_t* global, int64_t limit, Tick tick) {
  const int64_t left = t.is_compact ? 0 : t.left_padding * t.item_bytes;
  for (int64_t row = 0; row < t.block_count; ++row) {
    int64_t end = local + left + t.block_len;
    if (!t.is_compact || row + 1 == t.block_count)
      end = ceil_align(end + (t.is_compact ? 0 : t.right_padding * t.item_bytes), kBlockBytes);
    expect(end <= limit, "a copy runs {} bytes past the end of its buffer in the Unified Buffer", end - limit);
    const Cells far = global_.access({global, global + t.block_len, core_, tick, pipes_.known_to(tick.pipe)});
    if (t.is_load) {
      const Cells near = local_.write(local, end - local, tick);
      pad(t, near, left, global);
      (near + left).copy_from(far, t.block_len);
      pad(t, near + (left + t.block_len), end - local - left - t.block_len, global);
    } else {
      far.copy_from(local_.read(local, t.block_len, tick), t.block_len);
    }
    local = end + (t.is_compact ? 0 : kBlockBytes * (t.is_load ? t.dst_stride : t.src_stride));
    global += t.block_len + (t.is_load ? t.src_stride : t.dst_stride);
  }
  counters_.bursts += t.block_count;
  (t.is_load ? counters_.bytes_read : counters_.bytes_written) += t.block_count * t.block_len;
}

}  // namespace tilefold::ascend
