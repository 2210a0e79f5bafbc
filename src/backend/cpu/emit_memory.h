#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/abi.h"
#include "backend/cpu/form.h"
#include "backend/cpu/ir_writer.h"

namespace tilefold::cpu {

/// How many of a vector's first lanes exist; any number, or nothing for all of them. Memory that only the other
/// lanes would reach is never touched.
using LaneCount = std::optional<Reg>;

/// True in the first `count` lanes. It is cheapest when it is to select among scalars of `item_bytes`.
Reg emit_lane_mask(const Reg& count, int64_t width, int64_t item_bytes);

/// The fields of the Cursor at this address that a kernel with so many operands uses.
Regs emit_cursor_load(const Reg& address, int64_t operands);

/// The even lanes of `a` and `b` laid end to end, or with `parity` 1 the odd ones.
Reg emit_every_other(const Reg& a, const Reg& b, int64_t parity);

/// Vector loads and stores on one operand, at any alignment.
class OperandMemory {
 public:
  /// `lane_stride`, in bytes, is used only if the access has no step.
  OperandMemory(const Target& target, const Operand& operand, const Access& access, const Reg& lane_stride,
                int64_t width);

  const Access& access() const { return access_; }
  const Reg& lane_stride() const { return lane_stride_; }

  Reg load(const Reg& address, const LaneCount& count) const;
  /// For an interleaved access: a vector for each element of the run.
  Regs load_interleaved(const Reg& address, const Reg& count) const;
  void store(const Reg& address, const Reg& value, const LaneCount& count) const;
  void prefetch(const Reg& address) const;

 private:
  // These deal in the dtype that memory holds.
  Reg load_stored(const Reg& address, const LaneCount& count) const;
  Reg load_dense(const Reg& address, const std::optional<Reg>& mask) const;
  Reg load_stepped(const Reg& address, const LaneCount& count) const;
  Reg gather(const Reg& address, const LaneCount& count) const;
  Reg load_one_by_one(const Reg& address, const Reg& count) const;
  void copy_lanes(const Reg& from, const Reg& from_stride, const Reg& to, const Reg& to_stride, const Reg& count) const;
  Reg decoded(const Reg& stored) const;
  Reg encoded(const Reg& value) const;

  bool can_mask() const { return item_bytes_ >= target_.least_masked_bytes; }
  Reg is_full(const Reg& count) const { return out_.integer(width_ - 1) < count; }

  IrWriter& out_;
  const Target& target_;
  const Operand& operand_;
  Access access_;
  int64_t item_bytes_;
  DType stored_;
  int64_t width_;
  Reg lane_stride_;
};

/// Vector loads and stores on the states in memory.
class StateMemory {
 public:
  StateMemory(const std::vector<DType>& dtypes, const Reg& states, const Reg& capacity, int64_t width);

  Regs load(const Reg& entry) const;
  void store(const Reg& entry, const Regs& state) const;

 private:
  std::vector<DType> dtypes_;
  Regs arrays_;
  int64_t width_;
};

}  // namespace tilefold::cpu
