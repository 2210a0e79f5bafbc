#pragma once

#include "backend/cpu/codegen/ir/strip.h"

namespace tilefold::cpu {

/// The loads and stores of one interval of a scan in stretches. A vector holds one step of every lane's stretch, so
/// operands are transposed through the stack.
class Stretches {
 public:
  /// For the `length` elements of the strip from `first` on.
  Stretches(const Target& target, const Stage& stage, const ScanForm& form, Strip& strip, const Reg& first,
            const Reg& length, const std::function<bool(int64_t operand)>& is_loaded);

  /// The length of a stretch.
  const Reg& steps() const { return steps_; }
  /// How many lanes have this step.
  Reg lanes_at(const Reg& step) const { return ceil_quotient(length_ - step, steps_); }

  Reg load(int64_t operand, const Reg& step) const;
  void store(int64_t operand, const Reg& step, const Reg& value) const;
  /// Stores to the strip, once every step has been stored.
  void flush() const;

 private:
  /// An operand's elements on the stack.
  struct Buffers {
    Operand plain;
    Reg in_order;
    Reg by_step;
  };

  OperandMemory memory(int64_t operand) const;
  /// Visits the vectors of the interval in the order of the run.
  void each_vector(const std::function<void(const Reg& position, const LaneCount& lanes)>& visit) const;
  /// Where each lane's stretch lies, from this step on.
  Regs stretch_addresses(int64_t operand, const Reg& step) const;
  void transpose_in(int64_t operand) const;
  void transpose_out(int64_t operand) const;

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const ScanForm& form_;
  Strip& strip_;
  Reg first_;
  Reg length_;
  Reg steps_;
  std::vector<Buffers> buffers_;  ///< For each operand.
};

}  // namespace tilefold::cpu
