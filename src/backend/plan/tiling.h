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
  /// The sum of `local`, for one core.
  int64_t local_bytes() const;
  /// The fields that the template uses, under Ascend's names.
  std::vector<std::pair<std::string, int64_t>> fields() const;
  std::string to_string() const;

  TilingKey key;
  TilingData data;
  std::vector<LocalUse> local = {};
  int64_t workspace_bytes = 0;  ///< For Group's partial states.
  int64_t block_length = 0;     ///< Only for a scan.
  /// The columns in a tile, for a matrix product or a table of distances whose tiles cut both rows and columns.
  int64_t panel_columns = 0;
  /// Whether a CPU compiles code for the very length of a short axis. That takes tens of milliseconds, and would save a
  /// small stage less than a microsecond.
  bool may_specialise = true;
  Solution solution = {};
};

/// Thrown when not even the smallest tile fits local memory.
class NoRoom : public ValueError {
 public:
  using ValueError::ValueError;
};

/// Tiles the outputs of a problem that has no elements.
Tiling tile_empty(const Problem& problem, const Platform& platform);

/// The size of one scalar of each dtype, added up.
int64_t total_bytes(const std::vector<DType>& dtypes);

std::vector<int64_t> extents_of(const Layout& layout);

}  // namespace tilefold
