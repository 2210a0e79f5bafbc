#pragma once

#include <optional>

#include "backend/cpu/codegen/ir/memory.h"

namespace tilefold::cpu {

/// The fields of Steps.
struct StepRegs {
  static StepRegs load(const Reg& address, int64_t operands);
  /// `field` is that of the operand's address in a cursor.
  Reg is_in_memory_order(int64_t field) const { return near[field].writer->integer(0) < in_memory_order[field]; }

  Regs outer;
  Regs inner;
  Regs lane;
  Regs run;
  Regs near;
  Regs wrapped;
  Regs in_memory_order;
};

/// The number of a step. The chains of a group share `first`, and so the multiplication that finds their addresses.
struct StepNumber {
  Reg number() const { return first + chain; }
  Reg address(const Reg& start, const Reg& stride) const {
    return start + first * stride + stride.writer->integer(chain) * stride;
  }

  Reg first;
  int64_t chain = 0;
};

/// Loads one operand for the steps of one vector of leaves, and prefetches for later leaves.
class LeafReader {
 public:
  /// `field` is that of the operand's address in a cursor, and `length` the leaves' number of whole steps.
  static LeafReader open(const OperandMemory& memory, const FoldForm& form, const StepRegs& steps, const Regs& cursor,
                         int64_t field, const Reg& length);

  /// Whether `load` takes whole vectors from the operand itself.
  bool loads_in_place() const { return !is_copy_ && deinterleaved_.empty() && memory_.spanned_bytes() > 0; }
  Reg load(const StepNumber& step, const LaneCount& lanes) const;
  void prefetch(const StepNumber& step) const;

 private:
  LeafReader(OperandMemory memory, Reg address, Reg step_stride)
      : memory_(std::move(memory)), address_(std::move(address)), step_stride_(std::move(step_stride)) {}

  static LeafReader transposed(const OperandMemory& memory, const FoldForm& form, const Regs& cursor,
                               const Reg& address, const Reg& ahead, const Reg& length);

  OperandMemory memory_;
  Reg address_;
  Reg step_stride_;
  struct Prefetch {
    Reg address;
    Reg step_stride;
  };
  std::optional<Prefetch> prefetch_;
  std::optional<Reg> fixed_;  ///< The value, if it is the same at every step.
  bool is_copy_ = false;      ///< Then every lane may be loaded.
  Regs deinterleaved_;        ///< The vector of every step, if they are loaded already.
};

}  // namespace tilefold::cpu
