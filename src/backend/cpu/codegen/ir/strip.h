#pragma once

#include <functional>
#include <span>

#include "backend/cpu/codegen/ir/memory.h"
#include "backend/cpu/codegen/ir/reader.h"

namespace tilefold::cpu {

/// How the vectors of a strip lie in memory.
struct StripLayout {
  std::span<const Access> access;
  int64_t width = 1;
  bool has_run_per_lane = true;  ///< Otherwise the lanes are neighbours in one run.
};

/// The loads and stores of a scan or a scatter on one *strip*: the runs that share a vector.
class Strip {
 public:
  /// `addresses` has one for each operand. `columns` is how many lanes exist, if each has its own run.
  Strip(const Target& target, const Stage& stage, const StripLayout& layout, const StepRegs& steps, Regs addresses,
        LaneCount columns, const Reg& storing);

  const LaneCount& columns() const { return columns_; }

  // A position counts elements of the run, from the start of the strip.
  Reg load(int64_t operand, const Reg& position, const LaneCount& lanes) const;
  void store(int64_t operand, const Reg& position, const Reg& value, const LaneCount& lanes);
  /// `ahead` has the distance for each operand, indexed like a cursor.
  void prefetch(const Regs& ahead, const Reg& position) const;

  /// Runs `body` on a strip of the `count` elements from `first` on, in which positions must be constants. Dense
  /// operands are loaded before it, and those with a dense run per lane are rearranged in registers.
  Regs in_piece(const Reg& first, int64_t count, const std::function<Regs(Strip&)>& body) const;

 private:
  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }
  OperandMemory memory(int64_t operand) const;
  Reg address(int64_t operand, const Reg& position) const;
  /// Where in memory the `count` elements from the strip's start begin, for each lane or only the first.
  Regs piece_addresses(int64_t operand, int64_t count, int64_t lanes) const;
  void load_rearranged(int64_t operand, int64_t count);
  void store_rearranged(int64_t operand, const Reg& storing);

  const Target& target_;
  const Stage& stage_;
  StripLayout layout_;
  const StepRegs& steps_;
  Regs addresses_;
  LaneCount columns_;
  Reg storing_;
  Regs streams_;
  std::vector<Regs> held_;  ///< For each operand that a piece holds in registers, a vector per position.
};

}  // namespace tilefold::cpu
