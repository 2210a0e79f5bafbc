#pragma once

#include "backend/support.h"

namespace tilefold::ascend {

inline constexpr Support kAscendSupport("Ascend",
                                        {Feature::Groups, Feature::MovingWindows, Feature::Sorts, Feature::Float64,
                                         Feature::Float64Arithmetic, Feature::FloatBitcasts, Feature::Int64Division,
                                         Feature::Int64Shifts, Feature::BackwardViews, Feature::NoArrays,
                                         Feature::Gathers, Feature::CommonDivisors, Feature::HostOnlyBodies,
                                         Feature::CheckedBodies, Feature::ArraysAsScalars, Feature::LongMaps});

}  // namespace tilefold::ascend
