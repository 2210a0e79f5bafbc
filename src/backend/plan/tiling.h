#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "backend/plan/choice.h"
#include "backend/plan/tile_space.h"
#include "kernel/problem.h"
#include "tilefold/error.h"
#include "tilefold/platform.h"

namespace tilefold {

/// Selects the template, and so the code: Base splits A over the cores, Group splits R too and merges partial
/// states, and Empty covers input without elements.
struct TilingKey {
  std::string_view template_name() const;

  bool is_group = false;
  bool is_empty_tensor = false;
};

/// One use of a core's local memory.
struct LocalUse {
  std::string_view name;
  int64_t bytes = 0;
};

struct Tiling {
  /// Per core.
  int64_t local_bytes() const;
  /// The fields that the template uses, under Ascend's names.
  std::vector<std::pair<std::string, int64_t>> fields() const;
  std::string to_string() const;

  TilingKey key;
  TilingData data;
  std::vector<LocalUse> local = {};
  int64_t workspace_bytes = 0;  ///< For Group's partial states.
  int64_t block_length = 0;     ///< Of a scan.
  /// Of a pairwise fold on a CPU whose tiles cut the columns as well as the rows: how many each has.
  int64_t panel_columns = 0;
  Solution solution = {};
};

/// Not even the smallest tile fits.
class NoRoom : public ValueError {
 public:
  using ValueError::ValueError;
};

/// For a processor that reads tiles in place, in the problem's order. Only states take up local memory.
Tiling tile_for_cpu(const Problem& problem, const Platform& platform, const Advice& advice = {});

/// The Empty template.
Tiling tile_empty(const Problem& problem, const Platform& platform);

/// Of one scalar of each dtype.
int64_t total_bytes(const std::vector<DType>& dtypes);

std::vector<int64_t> extents_of(const Layout& layout);

}  // namespace tilefold
