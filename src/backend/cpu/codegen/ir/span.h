#pragma once

#include "backend/cpu/codegen/ir/memory.h"
#include "backend/cpu/codegen/ir/reader.h"

namespace tilefold::cpu {

/// One strip of a window: the runs that share a vector.
struct WindowLanes {
  const Target& target;
  const Stage& stage;
  const WindowForm& form;
  const StepRegs& steps;
  Regs cursor;  ///< At the start of the first run.
  Reg count;    ///< How many runs it has.
  Reg run_length;
  Reg strip;  ///< Its index among the `strips` of the call.
  Reg strips;
};

/// A sweep's loads and stores on a few intervals of some runs, in any order. Operands with dense runs are transposed,
/// through a buffer on the stack.
class Span {
 public:
  /// Covers the positions in [first, end) that lie within the runs: no more than WindowForm::span_intervals.
  Span(const WindowLanes& lanes, const Sweep& sweep, const Reg& first, const Reg& end);
  /// The same for positions before this span, and for one more interval. If they are near, it covers this span too, so
  /// that no element is transposed twice.
  Span earlier(const Reg& first, const Reg& end) const;

  /// The same span, for code that runs only if the strip lacks no lane.
  Span without_masks() const;
  LaneCount lanes() const { return is_masked_ ? LaneCount(lanes_.count) : std::nullopt; }
  Reg load(int64_t operand, const Reg& position) const;
  void store(int64_t operand, const Reg& position, const Reg& value) const;
  /// Copies transposed results to memory, once every position has been stored. Only these use non-temporal stores: down
  /// columns such stores would go to many rows in turn, which is slow.
  void flush(const Reg& storing) const;
  /// Prefetches the interval that is a `near` step after this position.
  void prefetch(const Reg& position) const;

 private:
  /// The positions that a buffer has room for on either side of its span's first. Whole pieces reach past both ends.
  int64_t room() const { return (lanes_.form.span_intervals + 1) * WindowOrder::kInterval; }
  void cover(const Reg& first, const Reg& end);
  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }
  bool is_rearranged(int64_t operand) const { return lanes_.form.access[operand].is_rearranged(); }
  OperandMemory memory(int64_t operand, const Access& access) const;
  OperandMemory memory(int64_t operand) const { return memory(operand, lanes_.form.access[operand]); }
  Reg address(int64_t operand, const Reg& position) const;
  Reg on_stack(int64_t operand, const Reg& position) const;
  /// Each lane's address of this position. A lane without a run of its own gets the last run's.
  Regs rows(int64_t operand, const Reg& position) const;
  void prefetch_columns(int64_t operand, const Reg& position) const;
  void transpose_in(int64_t operand) const;
  void transpose_out(int64_t operand, const Reg& storing) const;

  IrWriter& out_;
  const WindowLanes& lanes_;
  const Sweep& sweep_;
  bool is_masked_;
  Reg first_;
  Reg count_;
  Regs origins_;  ///< For each operand that is transposed, where position 0 would lie on the stack.
};

}  // namespace tilefold::cpu
