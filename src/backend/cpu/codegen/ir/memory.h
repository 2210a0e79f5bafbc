#pragma once

#include <boost/pfr/core.hpp>
#include <cstdlib>
#include <optional>
#include <vector>

#include "backend/cpu/abi.h"
#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// Beyond this many lanes, code that takes a load for each is too slow to compile to be unrolled.
inline constexpr int64_t kMaxUnrolledLanes = 16;

/// How many lanes of a vector exist, counted from the first. It may be out of range, and no value means all. The other
/// lanes are never stored. They load arbitrary values, but only from pages that the existing lanes touch.
using LaneCount = std::optional<Reg>;

/// Clamps a count to the lanes of a vector, so that the masked loads and stores of a loop need not each do so.
Reg emit_lane_count(const Reg& count, int64_t width);

/// True in the first `count` lanes. It is cheapest when it is to select among scalars of `item_bytes`.
Reg emit_lane_mask(const Reg& count, int64_t width, int64_t item_bytes);

/// `first` in the first `count` lanes, and `others` in the rest.
Regs emit_first_lanes(const Reg& count, Regs first, const Regs& others);

/// Op::Load. The bounds are the same in every lane.
Reg emit_clamped_load(const Reg& address, const Reg& lowest, const Reg& highest, DType dtype);

/// Loads `count` consecutive int64s.
Regs emit_integers_load(const Reg& address, int64_t count);
/// Loads a struct of abi.h. `CallRegs` has a Reg for each of its fields, in the same order.
template <class Call, class CallRegs>
CallRegs emit_struct_load(const Reg& address) {
  static_assert(sizeof(Call) == boost::pfr::tuple_size_v<CallRegs> * sizeof(int64_t));
  const Regs loaded = emit_integers_load(address, boost::pfr::tuple_size_v<CallRegs>);
  CallRegs call;
  boost::pfr::for_each_field(call, [&](Reg& field, size_t i) { field = loaded[i]; });
  return call;
}
/// The fields of the Cursor at this address that a stage with this many operands uses.
Regs emit_cursor_load(const Reg& address, int64_t operands);

/// Prefetches into L2, since L1 has too few ways to hold the lines of many rows until they are used.
void emit_prefetch(const Reg& address, int64_t bytes);

Regs advanced(Regs cursor, const Regs& step, const Reg& times);

/// Whether a Storing asks for non-temporal stores.
inline Reg emit_wants_streaming(const Reg& storing) {
  return storing.writer->integer(static_cast<int64_t>(Storing::Cached)) < storing;
}

/// Vector loads and stores on one operand, at any alignment.
class OperandMemory {
 public:
  /// `lane_stride`, in bytes, is used only if the access has no step.
  OperandMemory(const Target& target, const Operand& operand, const Access& access, const Reg& lane_stride,
                int64_t width);

  const Access& access() const { return access_; }
  const Reg& lane_stride() const { return lane_stride_; }
  int64_t width() const { return width_; }
  int64_t item_bytes() const { return item_bytes_; }
  int64_t vector_bytes() const { return width_ * item_bytes_; }
  /// From one vector to the next in the direction of its lanes; 0 if the code does not know.
  int64_t spanned_bytes() const { return std::abs(access_.step.value_or(0)) * vector_bytes(); }
  /// The same operand with a step of 1, for reading a dense copy of it.
  OperandMemory as_dense() const { return {target_, operand_, {1}, lane_stride_, width_}; }

  Reg load(const Reg& address, const LaneCount& count) const;
  /// For an interleaved access: a vector for each element of the run.
  Regs load_interleaved(const Reg& address, const Reg& count) const;
  /// For a transposed access: copies a piece of each lane's row, from element `first` on, so that element i of all
  /// the rows is vector i of the buffer.
  void copy_transposed(const Regs& rows, const Reg& first, const Reg& buffer) const;
  /// The same into registers, for the piece at each address.
  Regs load_transposed(const Regs& rows) const;
  /// The reverses of these loads. If several lanes have the same row, the lowest lane's values are stored last.
  void store_interleaved(const Reg& address, const Regs& values, const Reg& count, const Reg& wants_streaming) const;
  void store_transposed(const Regs& rows, const Regs& values) const;
  void store(const Reg& address, const Reg& value, const LaneCount& count) const;
  /// Whether whole vectors from this address on are aligned for non-temporal stores, and those are wanted.
  Reg can_stream(const Reg& address, const Reg& is_wanted) const;
  void store_or_stream(const Reg& address, const Reg& value, const Reg& streams) const;

 private:
  // These work on values as memory holds them: bools as bytes, and swapped bytes as integers.
  Reg load_stored(const Reg& address, const LaneCount& count) const;
  Reg load_dense(const Reg& address, const std::optional<Reg>& mask) const;
  Reg load_stepped(const Reg& address, const LaneCount& count) const;
  Regs load_pieces(const Regs& rows, const Reg& offset) const;
  Reg gather(const Reg& address, const LaneCount& count) const;
  Reg load_one_by_one(const Reg& address, const Reg& count) const;
  void copy_lanes(const Reg& from, const Reg& from_stride, const Reg& to, const Reg& to_stride, const Reg& count) const;
  void store_in_halves(const Reg& address, const Reg& stored, const Reg& count) const;
  Reg decoded(const Reg& stored) const;
  Reg encoded(const Reg& value) const;

  Reg may_load_whole(const Reg& address, const Reg& count) const;
  /// For a step of 1 or -1: where the vector starts in memory, and its lanes in the order of memory.
  bool is_dense() const { return std::abs(access_.step.value_or(0)) == 1; }
  Reg lowest_address(const Reg& address) const {
    return access_.step == -1 ? address + (1 - width_) * item_bytes_ : address;
  }
  Reg in_memory_order(const Reg& vector) const;
  bool can_mask() const { return item_bytes_ >= target_.min_masked_bytes; }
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

  static StateMemory on_stack(IrWriter& out, const std::vector<DType>& dtypes, int64_t capacity, int64_t width);

  StateMemory with_width(int64_t width) const;
  /// The same memory, with its entries counted from this one.
  StateMemory from(const Reg& entry) const;
  void prefetch(const Reg& entry) const;
  Regs load(const Reg& entry) const;
  void store(const Reg& entry, const Regs& state) const;

 private:
  std::vector<DType> dtypes_;
  Regs arrays_;
  int64_t width_;
};

}  // namespace tilefold::cpu
