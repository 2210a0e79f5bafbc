#pragma once

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {

// These set the fields of `steps` that direct prefetching.

/// `tile_columns` matters only if a vector spans several columns.
void aim_fold_prefetches(const Problem& problem, const FoldForm& form, const Surroundings& surroundings,
                         int64_t tile_columns, Steps& steps);

/// `next_block` is how many elements lie between one block and the next that the same thread takes, in a split scan.
void aim_scan_prefetches(const Problem& problem, const ScanForm& form, const Surroundings& surroundings,
                         int64_t panel_length, int64_t next_block, Steps& steps);

/// For a tile of this many columns. An output whose `near` is 0 is not prefetched.
void aim_map_prefetches(const Stage& stage, const Surroundings& surroundings, int64_t columns, bool streams,
                        Steps& steps);

}  // namespace tilefold::cpu
