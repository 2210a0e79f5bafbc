#pragma once

#include <optional>

#include "backend/cpu/codegen/ir/memory.h"

namespace tilefold::cpu {

/// The fields of Steps.
struct StepRegs {
  static StepRegs load(const Reg& address, int64_t operands);

  Regs outer;
  Regs inner;
  Regs lane;
  Regs run;
  Regs near;
  Regs wrapped;
  Regs is_block;
};

/// The number of a step. The chains of a group share `first`, and so the multiplication that finds their addresses.
struct Step {
  Reg number() const { return first + chain; }
  Reg address(const Reg& start, const Reg& stride) const {
    return start + first * stride + stride.writer->integer(chain) * stride;
  }

  Reg first;
  int64_t chain = 0;
};

/// Brings one operand to the steps of one vector of leaves, and prefetches for the leaves to come.
class LeafReader {
 public:
  /// `field` is that of the operand's address in a cursor, and `length` the leaves' number of whole steps.
  static LeafReader open(const OperandMemory& memory, const Form& form, const StepRegs& steps, const Regs& cursor,
                         int64_t field, const Reg& length);

  /// Whether `load` takes whole vectors from the operand itself.
  bool loads_in_place() const { return !is_copy_ && dealt_.empty() && memory_.spanned_bytes() > 0; }
  Reg load(const Step& step, const LaneCount& lanes) const;
  void prefetch(const Step& step) const;

 private:
  LeafReader(OperandMemory memory, Reg address, Reg step_stride)
      : memory_(std::move(memory)), address_(std::move(address)), step_stride_(std::move(step_stride)) {}

  static LeafReader transposed(const OperandMemory& memory, const Form& form, const Regs& cursor, const Reg& address,
                               const Reg& ahead, const Reg& length);

  OperandMemory memory_;
  Reg address_;
  Reg step_stride_;
  struct Prefetch {
    Reg address;
    Reg step_stride;
  };
  std::optional<Prefetch> prefetch_;
  bool is_copy_ = false;  ///< Then every lane may be loaded.
  Regs dealt_;            ///< The vector of every step, if they are loaded already.
};

}  // namespace tilefold::cpu
