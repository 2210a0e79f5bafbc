#include "tilefold/platform.h"

#include <algorithm>
#include <bit>

#include "platform/host.h"
#include "scalar/op.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

Platform ascend(std::string_view name, int64_t cores, int64_t unified_buffer_bytes, int64_t cache_line_bytes) {
  return {.name = std::string(name),
          .cores = cores,
          .local_bytes = unified_buffer_bytes,
          .block_bytes = 32,
          .cache_line_bytes = cache_line_bytes,
          .vector_bytes = 256,
          .tree_bytes = 16 << 10,
          .max_bursts = 4095,
          .sub_blocks = 2,
          // The operations that have an instruction on registers. Tanh and the like are expanded into these.
          .vector_ops = {"cast",   "bitcast", "add", "sub",  "mul",   "div",   "fma",  "max",   "min",  "neg", "abs",
                         "sqrt",   "and",     "or",  "xor",  "not",   "shl",   "shr",  "eq",    "ne",   "lt",  "le",
                         "select", "exp",     "log", "log2", "log10", "floor", "ceil", "trunc", "round"},
          .has_registers = name != "ascend910b"};
}

/// The SXM card. Its cores are multiprocessors, its local memory is a block's maximum shared memory, its block is the
/// widest load, its vector is a warp of float32, and its sub-blocks are the blocks of a cluster.
Platform h100() {
  return {.name = "h100",
          .cores = 132,
          .local_bytes = 227 << 10,
          .block_bytes = 16,
          .cache_line_bytes = 128,
          .vector_bytes = 128,
          .is_gpu = true,
          .sub_blocks = 8,
          .max_chain = 0};
}

void expect_within(std::string_view field, int64_t value, int64_t min, int64_t max) {
  if (value >= min && value <= max) return;
  fail<ValueError>("the platform's {} is {}; expected {} to {}", field, value, min, max);
}

void expect_alignment(std::string_view field, int64_t value) {
  expect_within(field, value, 1, 1 << 16);
  if (!std::has_single_bit(static_cast<uint64_t>(value))) {
    fail<ValueError>("the platform's {} is {}; expected a power of two", field, value);
  }
}

}  // namespace

Platform Platform::named(std::string_view name) {
  if (name == "host") return detect_host();
  if (name == "ascend910b") return ascend(name, 48, 192 << 10, 512);
  if (name == "ascend950") return ascend(name, 64, 248 << 10, 256);
  if (name == "h100") return h100();
  fail<ValueError>("there is no platform '{}'; expected one of {}", name, comma_separated(names(), std::identity()));
}

std::vector<std::string> Platform::names() { return {"host", "ascend910b", "ascend950", "h100"}; }

void Platform::validate() const {
  constexpr int64_t kMaxBytes = int64_t{1} << 32;
  if (is_cpu && is_gpu) throw ValueError("the platform has both is_cpu and is_gpu");
  expect_within("cores", cores, 1, kMaxCores);
  expect_alignment("block_bytes", block_bytes);
  expect_within("local_bytes", local_bytes, block_bytes, kMaxBytes);
  expect_alignment("cache_line_bytes", cache_line_bytes);
  expect_alignment("vector_bytes", vector_bytes);
  expect_within("tree_bytes", tree_bytes, 0, local_bytes - 1);
  expect_within("min_core_bytes", min_core_bytes, 0, kMaxBytes);
  expect_within("max_bursts", max_bursts, 0, kMaxBytes);
  expect_within("sub_blocks", sub_blocks, 1, 64);
  expect_within("max_chain", max_chain, 0, 1 << 16);
  expect_within("spare_buffers", spare_buffers, 0, 1 << 16);
  for (const std::string& op : vector_ops) {
    if (std::ranges::count(kOps, op, &OpInfo::name) == 0)
      fail<ValueError>("the platform's vector_ops has '{}', which is no operation", op);
  }
}

}  // namespace tilefold
