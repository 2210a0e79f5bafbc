#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel/problem.h"
#include "tilefold/platform.h"

namespace tilefold {

/// Selects the template, and so the code: Base splits A over the cores, Group splits R too and merges partial
/// states, and Empty covers input without elements.
struct TilingKey {
  std::string_view template_name() const;

  bool is_group = false;
  bool is_empty_tensor = false;
};

/// The numbers that a template runs on, as Ascend's reduction templates define them. One A axis and one R axis are
/// cut into chunks; axes of the same kind further in lie whole in a tile, and those further out are looped over.
struct TilingData {
  int64_t a_total = 0;

  int64_t a_split_idx = 0;
  int64_t a_ub_factor = 0;
  int64_t inner_a_prod_align = 0;
  int64_t a_split_chunk_cnt = 0;
  int64_t a_loop_cnt_total = 0;

  int64_t r_split_idx = 0;
  int64_t r_ub_factor = 0;
  int64_t r_ub_factor_align = 0;
  int64_t inner_r_prod_align = 0;
  int64_t r_loop_cnt_total = 0;

  int64_t used_core_num = 0;
  int64_t a_big_core_cnt = 0;
  int64_t a_big_core_loop_cnt = 0;
  int64_t a_small_core_loop_cnt = 0;

  int64_t pre_buf_size = 0;
  int64_t post_buf_size = 0;
  int64_t cache_buf_ub_size = 0;

  int64_t r_group_cnt = 0;
  // On a CPU a group must be a subtree: one chunk of this R axis, with all that lies further in.
  int64_t r_group_split_idx = 0;
  int64_t r_group_factor = 0;
};

struct Tiling {
  /// The fields that the template uses, under Ascend's names.
  std::vector<std::pair<std::string, int64_t>> fields() const;
  std::string to_string() const;

  TilingKey key;
  TilingData data;
  int64_t local_bytes = 0;      ///< Per core.
  int64_t workspace_bytes = 0;  ///< For Group's partial states.
  int64_t block_length = 0;     ///< Of a scan.
};

/// Not even the smallest tile fits.
class NoRoom : public ValueError {
 public:
  using ValueError::ValueError;
};

/// For a processor that reads tiles in place, in the problem's order. Only states take up local memory.
/// `block_length`, if given, replaces the planner's choice for a scan, and throws NoRoom if it does not fit.
Tiling tile_for_cpu(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length = {});

/// For a processor that copies each tile into local memory. Throws NoRoom.
Tiling tile_for_device(const Problem& problem, const Platform& platform, std::optional<int64_t> block_length = {});

}  // namespace tilefold
