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
      {"usedCoreNum", data.used_core_num},
      {"aUbFactor", data.a_ub_factor},
      {"aBigCoreCnt", data.a_big_core_cnt},
      {"aBigCoreLoopCnt", data.a_big_core_loop_cnt},
      {"aSmallCoreLoopCnt", data.a_small_core_loop_cnt},
      {"postBufSize", data.post_buf_size},
  };
  if (key.is_empty_tensor) return concat(shared, Fields{{"aTotal", data.a_total}});
  const Fields generic = {
      {"aSplitIdx", data.a_split_idx},
      {"innerAProdAlign", data.inner_a_prod_align},
      {"aSplitChunkCnt", data.a_split_chunk_cnt},
      {"aLoopCntTotal", data.a_loop_cnt_total},
      {"rSplitIdx", data.r_split_idx},
      {"rUbFactor", data.r_ub_factor},
      {"rUbFactorAlign", data.r_ub_factor_align},
      {"innerRProdAlign", data.inner_r_prod_align},
      {"rLoopCntTotal", data.r_loop_cnt_total},
      {"preBufSize", data.pre_buf_size},
      {"cacheBufUbSize", data.cache_buf_ub_size},
      {"rGroupCnt", data.r_group_cnt},
  };
  if (data.buffer_num > 0)
    return concat(shared, generic, Fields{{"rowPitch", data.row_pitch}, {"bufferNum", data.buffer_num}});
  if (data.r_group_factor == 0) return concat(shared, generic);
  return concat(shared, generic,
                Fields{{"rGroupSplitIdx", data.r_group_split_idx}, {"rGroupFactor", data.r_group_factor}});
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
