#include "backend/cpu/codegen/ir/reader.h"

#include "backend/cpu/codegen/ir/scalar.h"

namespace tilefold::cpu {
namespace {

/// Lanes past the last row get that row's address. A whole vector skips those tests, which would slow the shortest rows
/// by a tenth.
Regs row_addresses(const Reg& first, const Reg& stride, const Reg& count, int64_t width) {
  IrWriter& out = *first.writer;
  const auto addresses = [&](bool is_whole) {
    Regs rows = {first};
    for (int64_t lane = 1; lane < width; ++lane)
      rows.push_back(is_whole ? rows.back() + stride : first + min(out.integer(lane), count + -1) * stride);
    return rows;
  };
  return out.choose(count < out.integer(width), [&] { return addresses(false); }, [&] { return addresses(true); });
}

}  // namespace

StepRegs StepRegs::load(const Reg& address, int64_t operands) {
  const auto at = [&](int64_t place) {
    return emit_cursor_load(address + place * (Cursor::Addresses + operands) * 8, operands);
  };
  return {at(0), at(1), at(2), at(3), at(4), at(5), at(6)};
}

LeafReader LeafReader::open(const OperandMemory& memory, const FoldForm& form, const StepRegs& steps,
                            const Regs& cursor, int64_t field, const Reg& length) {
  const Reg& address = cursor[field];
  const Reg& columns = cursor[Cursor::ColumnsLeft];
  if (memory.access().piece > 0) return transposed(memory, form, cursor, address, steps.near[field], length);

  IrWriter& out = *address.writer;
  if (memory.access().is_dense_factor) return {memory, address, out.integer(memory.item_bytes())};
  LeafReader reader(memory, address,
                    (form.spans_columns() ? steps.run[field] : memory.lane_stride()) * form.lanes_per_output());
  // LLVM would load it again at every step, since it takes a prefetch for a store.
  if (!form.spans_columns() && memory.access().step == 0) reader.fixed_ = memory.load(address, {});
  if (memory.spanned_bytes() == 0) return reader;
  if (memory.access().is_interleaved) {
    emit_prefetch(address + steps.near[field], memory.spanned_bytes());
    reader.deinterleaved_ = memory.load_interleaved(address, columns);
    return reader;
  }

  Reg ahead = steps.near[field];
  Reg stride = reader.step_stride_;
  if (form.has_output_per_lane()) {
    ahead = emit_select(out.integer(0) < columns + steps.near[Cursor::ColumnsLeft], ahead, steps.wrapped[field]);
  }
  if (form.spans_columns()) {
    // If the leaves of all columns are contiguous, each vector prefetches one contiguous share of them, instead of
    // its own lines in every row. Memory is quicker when it is read in order.
    const Reg is_in_order = steps.is_in_memory_order(field);
    const Reg row_bytes_done = stride - columns * memory.lane_stride();
    ahead = emit_select(is_in_order, steps.near[field] + row_bytes_done * (length + -1), ahead);
    stride = emit_select(is_in_order, out.integer(memory.spanned_bytes()), stride);
  }
  reader.prefetch_ = {address + ahead, stride};
  return reader;
}

/// The last piece is moved back to end with the leaf, so it may start in the leaf before.
LeafReader LeafReader::transposed(const OperandMemory& memory, const FoldForm& form, const Regs& cursor,
                                  const Reg& address, const Reg& ahead, const Reg& length) {
  IrWriter& out = *address.writer;
  const int64_t piece = memory.access().piece;
  const int64_t vector_bytes = memory.vector_bytes();
  const Reg buffer = out.stack_buffer((piece + form.leaf_steps) * vector_bytes) + piece * vector_bytes;
  const Regs rows = row_addresses(address, memory.lane_stride(), cursor[Cursor::ColumnsLeft], memory.width());

  // Rows that lie end to end are prefetched in the order of memory, at the pace at which they are copied.
  const Reg row_bytes_done = memory.lane_stride() - cursor[Cursor::RunLeft] * memory.item_bytes();
  const Reg prefetched = address + row_bytes_done * (memory.width() - 1) + ahead;
  const Reg pieces = (length + (piece - 1)) / piece;
  out.for_each(memory.width() > kMaxUnrolledLanes ? rolled(pieces) : pieces, [&](const Reg& i) {
    const Reg first = min(i * piece, length + -piece);
    emit_prefetch(prefetched + first * vector_bytes, piece * vector_bytes);
    memory.copy_transposed(rows, first, buffer);
  });

  LeafReader reader(memory.as_dense(), buffer, out.integer(vector_bytes));
  reader.is_copy_ = true;
  return reader;
}

Reg LeafReader::load(const StepNumber& step, const LaneCount& lanes) const {
  if (fixed_) return *fixed_;
  if (!deinterleaved_.empty()) return deinterleaved_[step.number().known.value_or(0)];
  return memory_.load(step.address(address_, step_stride_), is_copy_ ? LaneCount() : lanes);
}

void LeafReader::prefetch(const StepNumber& step) const {
  if (prefetch_) emit_prefetch(step.address(prefetch_->address, prefetch_->step_stride), memory_.spanned_bytes());
}

}  // namespace tilefold::cpu
