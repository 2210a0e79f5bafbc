// Schedules the stages that give several results for each row: scatters into groups (device/cuda/kit/scatter.h) and
// sorts (device/cuda/kit/sort.h). Each is a few launches of its own.

#pragma once

#include "backend/cuda/plan/schedule.h"

namespace tilefold {

GpuSchedule schedule_scatter(const GpuStage& stage, const Platform& platform);
GpuSchedule schedule_sort(const GpuStage& stage, const Platform& platform);

/// Whether the sort's entries need a field for their group, or for whether they are gaps.
bool has_sections(const SortStage& sort);

}  // namespace tilefold
