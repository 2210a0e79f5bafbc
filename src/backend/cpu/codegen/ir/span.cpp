#include "backend/cpu/codegen/ir/span.h"

#include "backend/cpu/codegen/ir/scalar.h"

namespace tilefold::cpu {

Span::Span(const WindowLanes& lanes, const Sweep& sweep, const Reg& first, const Reg& end)
    : out_(*first.writer),
      lanes_(lanes),
      sweep_(sweep),
      first_(max(first, out_.integer(0))),
      count_(max(min(end, lanes.run_length) - first_, out_.integer(0))),
      origins_(lanes.stage.operands.size()) {
  for (int64_t i = 0; i < std::ssize(origins_); ++i) {
    if (!is_rearranged(i) || !sweep.touches(i)) continue;
    // Whole pieces may reach past either end.
    const int64_t piece = lanes.form.access[i].piece;
    const int64_t bytes = memory(i).vector_bytes();
    origins_[i] =
        out_.stack_buffer(2 * (WindowOrder::kInterval + piece) * bytes) + (out_.integer(piece) - first_) * bytes;
    if (sweep.loads(i)) transpose_in(i);
  }
}

OperandMemory Span::memory(int64_t operand, const Access& access) const {
  return {lanes_.target, lanes_.stage.operands[operand], access, lanes_.steps.lane[field(operand)], lanes_.form.width};
}

Reg Span::has(const Reg& position) const {
  return out_.emit(DType::Bool, 1, "icmp ult {}, {}", (position - first_).typed(), count_.name);
}

Reg Span::address(int64_t operand, const Reg& position) const {
  const Reg& start = lanes_.cursor[field(operand)];
  return is_rearranged(operand) ? start + position * memory(operand).item_bytes()
                                : start + position * lanes_.steps.run[field(operand)];
}

Reg Span::on_stack(int64_t operand, const Reg& position) const {
  return origins_[operand] + position * memory(operand).vector_bytes();
}

Regs Span::rows(int64_t operand, const Reg& position) const {
  Regs rows = {address(operand, position)};
  for (int64_t lane = 1; lane < lanes_.form.width; ++lane)
    rows.push_back(rows[0] + min(out_.integer(lane), lanes_.count + -1) * lanes_.steps.lane[field(operand)]);
  return rows;
}

Reg Span::load(int64_t operand, const Reg& position) const {
  if (is_rearranged(operand)) return memory(operand).as_dense().load(on_stack(operand, position), {});
  return memory(operand).load(address(operand, position), existing());
}

void Span::store(int64_t operand, const Reg& position, const Reg& value) const {
  if (is_rearranged(operand)) return memory(operand).as_dense().store(on_stack(operand, position), value, {});
  memory(operand).store(address(operand, position), value, existing());
}

/// The last piece ends exactly where the span does, since the runs may end there too.
void Span::transpose_in(int64_t operand) const {
  const int64_t piece = lanes_.form.access[operand].piece;
  const Regs starts = rows(operand, out_.integer(0));
  const Reg pieces = (count_ + (piece - 1)) / piece;
  out_.for_each(pieces, [&](const Reg& index) {
    memory(operand).copy_transposed(starts, max(first_ + count_ + (index - pieces) * piece, out_.integer(0)),
                                    origins_[operand]);
  });
}

/// Transposes the buffer back so that each run gets a whole cache line at once, which a non-temporal store can write.
void Span::transpose_out(int64_t operand, const Reg& storing) const {
  const Access& access = lanes_.form.access[operand];
  const int64_t item_bytes = memory(operand).item_bytes();
  const int64_t line = std::min(kCacheLineBytes / item_bytes, WindowOrder::kInterval);
  const OperandMemory transposing(lanes_.target, lanes_.stage.operands[operand], access, first_, line);
  const OperandMemory dense = transposing.as_dense();
  const Reg streams =
      line * item_bytes < kCacheLineBytes ? out_.constant({DType::Bool, 0}) : emit_wants_streaming(storing);
  const Reg lines = count_ / line;
  const Reg runs = min(lanes_.count, out_.integer(lanes_.form.width));
  out_.for_each((runs + (access.piece - 1)) / access.piece, [&](const Reg& group) {
    out_.for_each(lines, [&](const Reg& index) {
      const Reg position = first_ + index * line;
      Regs pieces = {on_stack(operand, position) + group * (access.piece * item_bytes)};
      for (int64_t i = 1; i < line; ++i) pieces.push_back(pieces[0] + i * memory(operand).vector_bytes());
      Reg lane = group * access.piece;
      for (const Reg& values : transposing.load_transposed(pieces)) {
        const Reg at = address(operand, position) + lane * lanes_.steps.lane[field(operand)];
        out_.when(lane < runs, [&] { dense.store_or_stream(at, values, dense.can_stream(at, streams)); });
        lane = lane + 1;
      }
    });
  });
  out_.for_each(count_ - lines * line, [&](const Reg& index) {
    const Reg position = first_ + lines * line + index;
    memory(operand, {}).store(address(operand, position), load(operand, position), lanes_.count);
  });
}

void Span::flush(const Reg& storing) const {
  out_.when(out_.integer(0) < storing, [&] {
    for (const Store& store : sweep_.stores) {
      if (is_rearranged(store.operand)) transpose_out(store.operand, storing);
    }
  });
}

void Span::prefetch(const Reg& position) const {
  for (int64_t i = 0; i < std::ssize(origins_) && lanes_.form.width > 1; ++i) {
    if (!sweep_.loads(i)) continue;
    if (is_rearranged(i)) {
      for (const Reg& row : rows(i, position))
        emit_prefetch(row + lanes_.steps.near[field(i)], WindowOrder::kInterval * memory(i).item_bytes());
    } else if (memory(i).spanned_bytes() > 0) {
      prefetch_columns(i, position);
    }
  }
}

/// Each strip prefetches a contiguous share of the next interval. Memory serves that faster than a line from each row.
void Span::prefetch_columns(int64_t operand, const Reg& position) const {
  const Reg across = memory(operand).lane_stride() * lanes_.form.width;
  const Reg to_next_row = lanes_.steps.run[field(operand)] - across * (lanes_.strips + -1);
  const Reg done = lanes_.strip * WindowOrder::kInterval;
  const Reg row = out_.emit(DType::Int64, 1, "udiv {}, {}", done.typed(), lanes_.strips.name);
  Reg strip = done - row * lanes_.strips;
  Reg at = address(operand, position + row) + (strip - lanes_.strip) * across + lanes_.steps.near[field(operand)];
  for (int64_t i = 0; i < WindowOrder::kInterval; ++i) {
    emit_prefetch(at, memory(operand).spanned_bytes());
    const Reg stays = strip + 1 < lanes_.strips;
    at = at + emit_select(stays, across, to_next_row);
    strip = emit_select(stays, strip + 1, out_.integer(0));
  }
}

}  // namespace tilefold::cpu
