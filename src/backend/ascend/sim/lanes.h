#pragma once

#include "backend/ascend/sim/fault.h"

/// What the vector unit does between registers. It shares no arithmetic with the interpreter that it is tested against.
namespace tilefold::ascend::lanes {

using ascend_sim::Lanes;
using ascend_sim::Register;

void make_mask(Register& mask, int lane_bytes, uint32_t count, int step);
void compute(ascend_sim::Operation operation, const Lanes& lanes);
void compare(ascend_sim::Comparison comparison, const Lanes& lanes);
void select(const Lanes& lanes);
void count_up(const Lanes& lanes);
void broadcast(const Lanes& lanes, bool is_highest);
void gather(const Lanes& lanes);
void interleave(const Lanes& lanes, Register& upper, bool is_inverse);
void reduce(ascend_sim::Reduction reduction, const Lanes& lanes, int run_bytes);
void cast(const Lanes& lanes, ascend_sim::Type from, int part, bool saturates);

}  // namespace tilefold::ascend::lanes
