#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernel/program.h"
#include "scalar/builder.h"

namespace tilefold {

// The load of a use has a stride for each of the stage's `rank` axes, and then one for each of the use's jumps.

/// Whether an index moves it.
bool is_indirect(const Operand& load, int64_t rank);
Operand without_jumps(Operand load, int64_t rank);

/// Writes a load that indices move. For `table[labels[i], j]` of float32, with 64 columns:
///
///     load(address of table[0, j] + labels[i] * 256, first address of table, last address of table)
///
/// The addresses and the 256 are operands, so the code serves tables of any size.
class IndirectLoad {
 public:
  /// `take` adds an operand to the sweep, and gives its value.
  IndirectLoad(const Operand& load, std::span<const Buffer> buffers, int64_t rank,
               const std::function<Value(const Operand&)>& take);

  /// Takes an index for each jump.
  Value at(const Values& indices) const;

 private:
  Operand load_;
  Value start_;
  Values strides_;
  Values bounds_;  ///< Empty for a range, which has no memory.
};

}  // namespace tilefold
