#include "backend/cpu/codegen/ir/strip.h"

#include <algorithm>

namespace tilefold::cpu {

Strip::Strip(const Target& target, const Stage& stage, const StripLayout& layout, const StepRegs& steps, Regs addresses,
             LaneCount columns, const Reg& storing)
    : target_(target),
      stage_(stage),
      layout_(layout),
      steps_(steps),
      addresses_(std::move(addresses)),
      columns_(std::move(columns)),
      storing_(storing),
      streams_(addresses_.size()),
      held_(addresses_.size()) {
  for (const Store& store : stage.outputs.stores)
    streams_[store.operand] =
        memory(store.operand).can_stream(addresses_[store.operand], emit_wants_streaming(storing));
}

OperandMemory Strip::memory(int64_t operand) const {
  const Access& access = layout_.access[operand];
  return {target_, stage_.operands[operand], access.is_rearranged() ? Access() : access, steps_.lane[field(operand)],
          layout_.width};
}

Reg Strip::address(int64_t operand, const Reg& position) const {
  return addresses_[operand] +
         position * (layout_.has_run_per_lane ? steps_.run[field(operand)] : memory(operand).lane_stride());
}

Reg Strip::load(int64_t operand, const Reg& position, const LaneCount& lanes) const {
  if (!held_[operand].empty()) return held_[operand].at(position.known.value_or(-1));
  return memory(operand).load(address(operand, position), lanes);
}

void Strip::store(int64_t operand, const Reg& position, const Reg& value, const LaneCount& lanes) {
  if (!held_[operand].empty()) {
    held_[operand].at(position.known.value_or(-1)) = value;
  } else if (lanes) {
    memory(operand).store(address(operand, position), value, lanes);
  } else {
    memory(operand).store_or_stream(address(operand, position), value, streams_[operand]);
  }
}

void Strip::prefetch(const Regs& ahead, const Reg& position) const {
  for (int64_t i = 0; i < std::ssize(addresses_) && layout_.width > 1; ++i) {
    if (!stage_.operands[i].is_output) emit_prefetch(address(i, position) + ahead[field(i)], memory(i).spanned_bytes());
  }
}

Regs Strip::piece_addresses(int64_t operand, int64_t count, int64_t lanes) const {
  IrWriter& out = *storing_.writer;
  const int64_t back = layout_.access[operand].is_backward ? (1 - count) * memory(operand).item_bytes() : 0;
  const Reg last = columns_.value_or(out.integer(layout_.width)) + -1;
  Regs rows = {addresses_[operand] + back};
  // A lane without a row of its own repeats the last.
  for (int64_t lane = 1; lane < lanes; ++lane)
    rows.push_back(rows[0] + min(out.integer(lane), last) * steps_.lane[field(operand)]);
  return rows;
}

void Strip::load_rearranged(int64_t operand, int64_t count) {
  const Access& access = layout_.access[operand];
  const OperandMemory rearranging(target_, stage_.operands[operand], access, steps_.lane[field(operand)],
                                  layout_.width);
  const Regs rows = piece_addresses(operand, count, access.is_interleaved ? 1 : layout_.width);
  if (access.is_interleaved) {
    emit_prefetch(rows[0] + steps_.near[field(operand)], rearranging.spanned_bytes());
    held_[operand] = rearranging.load_interleaved(rows[0], columns_.value_or(storing_.writer->integer(layout_.width)));
  } else {
    held_[operand] = rearranging.load_transposed(rows);
  }
  if (access.is_backward) std::ranges::reverse(held_[operand]);
}

void Strip::store_rearranged(int64_t operand, const Reg& storing) {
  const Access& access = layout_.access[operand];
  const OperandMemory rearranging(target_, stage_.operands[operand], access, steps_.lane[field(operand)],
                                  layout_.width);
  Regs& vectors = held_[operand];
  const Regs rows = piece_addresses(operand, std::ssize(vectors), access.is_interleaved ? 1 : layout_.width);
  if (access.is_backward) std::ranges::reverse(vectors);
  if (!access.is_interleaved) return rearranging.store_transposed(rows, vectors);
  rearranging.store_interleaved(rows[0], vectors, columns_.value_or(storing.writer->integer(layout_.width)),
                                emit_wants_streaming(storing));
}

Regs Strip::in_piece(const Reg& first, int64_t count, const std::function<Regs(Strip&)>& body) const {
  Strip part = *this;
  for (int64_t i = 0; i < std::ssize(addresses_); ++i) {
    part.addresses_[i] = address(i, first);
    const bool is_rearranged = layout_.access[i].is_rearranged();
    if (layout_.access[i].piece > 0) {
      // Prefetches the rows of a later strip, in the order of memory.
      const int64_t step_bytes = memory(i).vector_bytes();
      emit_prefetch(addresses_[i] + steps_.near[field(i)] + first * step_bytes, count * step_bytes);
    }
    if (stage_.operands[i].is_output) {
      part.held_[i].resize(is_rearranged ? count : 0);
    } else if (is_rearranged) {
      part.load_rearranged(i, count);
    } else if (layout_.access[i].step == 1) {
      for (int64_t step = 0; step < count; ++step) part.held_[i].push_back(load(i, first + step, columns_));
    }
  }
  Regs results = body(part);
  for (const Store& store : stage_.outputs.stores) {
    if (!part.held_[store.operand].empty()) part.store_rearranged(store.operand, storing_);
  }
  return results;
}

}  // namespace tilefold::cpu
