#pragma once

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/runtime/runner.h"

namespace tilefold::cpu {

/// Sets the fields of `steps` that direct prefetching. `tile_columns` counts only for vectors that lie across a last
/// axis.
void aim_prefetches(const Problem& problem, const Form& form, const Surroundings& surroundings, int64_t tile_columns,
                    Steps& steps);

/// `next_block` is how many elements lie between one block of a Group's thread and its next.
void aim_scan_prefetches(const Problem& problem, const Form& form, const Surroundings& surroundings,
                         int64_t panel_length, int64_t next_block, Steps& steps);

void aim_map_prefetches(const Stage& stage, const Surroundings& surroundings, Steps& steps);

}  // namespace tilefold::cpu
