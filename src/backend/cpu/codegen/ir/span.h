#pragma once

#include "backend/cpu/codegen/ir/memory.h"
#include "backend/cpu/codegen/ir/reader.h"

namespace tilefold::cpu {

/// Runs that share a vector.
struct Lanes {
  const Target& target;
  const Stage& stage;
  const Form& form;
  const StepRegs& steps;
  Regs cursor;  ///< At the start of the first run.
  Reg count;    ///< Any number.
  Reg run_length;
  Reg strip;  ///< Which of the vectors that lie side by side.
  Reg strips;
};

/// A sweep's loads and stores on up to two intervals of some runs, in any order. Operands that lie along the runs pass
/// through the stack, transposed.
class Span {
 public:
  /// Holds those of the positions from `first` to before `end` that the runs have.
  Span(const Lanes& lanes, const Sweep& sweep, const Reg& first, const Reg& end);

  const Reg& lanes() const { return lanes_.count; }
  Reg has(const Reg& position) const;
  Reg load(int64_t operand, const Reg& position) const;
  void store(int64_t operand, const Reg& position, const Reg& value) const;
  /// Completes the stores, once every position has had them. Only whole lines of a row pass the cache: down columns
  /// they would come from many rows in turn, which is slow.
  void flush(const Reg& storing) const;
  /// For the interval that the steps' `near` leads to from this position.
  void prefetch(const Reg& position) const;

 private:
  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }
  bool is_turned(int64_t operand) const { return lanes_.form.element_access[operand].is_turned(); }
  OperandMemory memory(int64_t operand, const Access& access) const;
  OperandMemory memory(int64_t operand) const { return memory(operand, lanes_.form.element_access[operand]); }
  LaneCount existing() const { return lanes_.form.width > 1 ? LaneCount(lanes_.count) : std::nullopt; }
  Reg address(int64_t operand, const Reg& position) const;
  Reg on_stack(int64_t operand, const Reg& position) const;
  /// Each lane's address of this position. One without a run of its own repeats the last.
  Regs rows(int64_t operand, const Reg& position) const;
  void prefetch_columns(int64_t operand, const Reg& position) const;
  void turn_in(int64_t operand) const;
  void turn_out(int64_t operand, const Reg& storing) const;

  IrWriter& out_;
  const Lanes& lanes_;
  const Sweep& sweep_;
  Reg first_;
  Reg count_;
  Regs origins_;  ///< For each operand that is turned, where position 0 would lie on the stack.
};

}  // namespace tilefold::cpu
