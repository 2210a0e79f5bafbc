#include "backend/plan/tiling.h"

#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {

std::string_view TilingKey::template_name() const {
  if (is_empty_tensor) return "empty";
  return is_group ? "group" : "base";
}

std::vector<std::pair<std::string, int64_t>> Tiling::fields() const {
  using Fields = std::vector<std::pair<std::string, int64_t>>;
  const Fields shared = {
      {"usedCoreNum", data.used_cores},
      {"aUbFactor", data.a_chunk_length},
      {"aBigCoreCnt", data.big_cores},
      {"aBigCoreLoopCnt", data.big_core_chunks},
      {"aSmallCoreLoopCnt", data.small_core_chunks},
      {"postBufSize", data.output_buffer_bytes},
  };
  if (key.is_empty_tensor) return concat(shared, Fields{{"aTotal", data.a_total}});
  const Fields generic = {
      {"aSplitIdx", data.a_split_axis},
      {"innerAProdAlign", data.a_inner_size},
      {"aSplitChunkCnt", data.a_chunks_per_axis},
      {"aLoopCntTotal", data.a_chunk_count},
      {"rSplitIdx", data.r_split_axis},
      {"rUbFactor", data.r_chunk_length},
      {"rUbFactorAlign", data.r_padded_chunk_length},
      {"innerRProdAlign", data.r_inner_size},
      {"rLoopCntTotal", data.r_chunk_count},
      {"preBufSize", data.element_buffer_bytes},
      {"cacheBufUbSize", data.tree_buffer_bytes},
      {"rGroupCnt", data.r_group_count},
  };
  if (data.buffer_count > 0)
    return concat(shared, generic, Fields{{"rowPitch", data.row_pitch}, {"bufferNum", data.buffer_count}});
  if (data.r_group_length == 0) return concat(shared, generic);
  return concat(shared, generic, Fields{{"rGroupSplitIdx", data.r_group_axis}, {"rGroupFactor", data.r_group_length}});
}

int64_t Tiling::local_bytes() const {
  int64_t bytes = 0;
  for (const LocalUse& use : local) bytes += use.bytes;
  return bytes;
}

std::string Tiling::to_string() const {
  return fmt::format("{}: {}", key.template_name(), comma_separated(fields(), [](const auto& field) {
                       return fmt::format("{}={}", field.first, field.second);
                     }));
}

int64_t total_bytes(const std::vector<DType>& dtypes) {
  int64_t bytes = 0;
  for (const DType dtype : dtypes) bytes += bytes_of(dtype);
  return bytes;
}

std::vector<int64_t> extents_of(const Layout& layout) {
  std::vector<int64_t> extents(layout.rank());
  std::ranges::transform(layout.axes, extents.begin(), &Axis::extent);
  return extents;
}

}  // namespace tilefold
