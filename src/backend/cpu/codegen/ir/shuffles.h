#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/codegen/ir/writer.h"

namespace tilefold::cpu {

/// first, first + step, ...
std::vector<int64_t> progression(int64_t count, int64_t first = 0, int64_t step = 1);

/// Extracts the same lane from each vector.
Regs emit_lane_of(Regs vectors, const Reg& lane);

/// The vectors, a power of two of them, end to end as one.
Reg emit_joined(const Regs& vectors);

/// The even lanes of `a` and `b` laid end to end, or with `parity` 1 the odd ones.
Reg emit_every_other(const Reg& a, const Reg& b, int64_t parity);

/// Lane i of the result is lane `wanted[i]` of the vectors laid end to end.
Reg emit_picked(const Regs& vectors, const std::vector<int64_t>& wanted);

/// From n vectors laid end to end, makes n vectors of which the kth has elements k, k + n, k + 2n, ...
Regs emit_deinterleaved(const Regs& vectors);

/// The inverse of `emit_deinterleaved`.
Regs emit_interleaved(const Regs& strided);

/// Takes n vectors, a power of two, as the rows of square matrices that lie side by side, and transposes each.
Regs emit_transposed(Regs rows);

}  // namespace tilefold::cpu
