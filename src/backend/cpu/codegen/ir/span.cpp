#include "backend/cpu/codegen/ir/span.h"

#include "backend/cpu/codegen/ir/scalar.h"

namespace tilefold::cpu {

Span::Span(const WindowLanes& lanes, const Sweep& sweep, const Reg& first, const Reg& end)
    : out_(*first.writer),
      lanes_(lanes),
      sweep_(sweep),
      is_masked_(lanes.form.width > 1),
      origins_(lanes.stage.operands.size()) {
  const Reg start = max(first, out_.integer(0));
  for (int64_t i = 0; i < std::ssize(origins_); ++i) {
    if (!is_rearranged(i) || !sweep.touches(i)) continue;
    const int64_t before = room() + 3 * lanes.form.access[i].piece;
    const int64_t bytes = memory(i).vector_bytes();
    origins_[i] = out_.stack_buffer((before + room()) * bytes) + (out_.integer(before) - start) * bytes;
  }
  cover(start, end);
}

Span Span::earlier(const Reg& first, const Reg& end) const {
  Span span = *this;
  const Reg start = max(first, out_.integer(0));
  for (int64_t i = 0; i < std::ssize(origins_); ++i) {
    if (!is_rearranged(i) || !sweep_.touches(i)) continue;
    const Reg left_out = max(first_ - start + -(room() + 2 * lanes_.form.access[i].piece), out_.integer(0));
    span.origins_[i] = origins_[i] + left_out * memory(i).vector_bytes();
  }
  span.cover(start, min(end, first_));
  return span;
}

Span Span::without_masks() const {
  Span span = *this;
  span.is_masked_ = false;
  return span;
}

void Span::cover(const Reg& first, const Reg& end) {
  first_ = first;
  count_ = max(min(end, lanes_.run_length) - first, out_.integer(0));
  for (int64_t i = 0; i < std::ssize(origins_); ++i) {
    if (is_rearranged(i) && sweep_.loads(i)) transpose_in(i);
  }
}

OperandMemory Span::memory(int64_t operand, const Access& access) const {
  return {lanes_.target, lanes_.stage.operands[operand], access, lanes_.steps.lane[field(operand)], lanes_.form.width};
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
  return memory(operand).load(address(operand, position), lanes());
}

void Span::store(int64_t operand, const Reg& position, const Reg& value) const {
  if (is_rearranged(operand)) return memory(operand).as_dense().store(on_stack(operand, position), value, {});
  memory(operand).store(address(operand, position), value, lanes());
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
    if (is_rearranged(i) ? !sweep_.loads(i) : !sweep_.touches(i)) continue;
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
  const Reg strip = done - row * lanes_.strips;
  const Reg at = address(operand, position + row) + (strip - lanes_.strip) * across + lanes_.steps.near[field(operand)];
  const auto in_one_stretch = [&] {
    const int64_t bytes = WindowOrder::kInterval * memory(operand).spanned_bytes();
    emit_prefetch(memory(operand).access().step > 0 ? at : at + -bytes, bytes);
    return Regs();
  };
  const auto row_by_row = [&] {
    out_.repeat(rolled(out_.integer(WindowOrder::kInterval)), {at, strip}, [&](const Reg&, const Regs& place) {
      emit_prefetch(place[0], memory(operand).spanned_bytes());
      const Reg stays = place[1] + 1 < lanes_.strips;
      return Regs{place[0] + emit_select(stays, across, to_next_row),
                  emit_select(stays, place[1] + 1, out_.integer(0))};
    });
    return Regs();
  };
  const Reg gap = to_next_row - across;
  const Reg jump =
      emit_select(strip + WindowOrder::kInterval < lanes_.strips + 1, out_.integer(0), max(gap, out_.integer(0) - gap));
  out_.choose(jump < out_.integer(kCacheLineBytes), in_one_stretch, row_by_row);
}

}  // namespace tilefold::cpu
