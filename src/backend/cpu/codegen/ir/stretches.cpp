#include "backend/cpu/codegen/ir/stretches.h"

namespace tilefold::cpu {

Stretches::Stretches(const Target& target, const Stage& stage, const ScanForm& form, Strip& strip, const Reg& first,
                     const Reg& length, const std::function<bool(int64_t)>& is_loaded)
    : out_(*first.writer),
      target_(target),
      stage_(stage),
      form_(form),
      strip_(strip),
      first_(first),
      length_(length),
      steps_(max((length + (form.width - 1)) / form.width, out_.integer(ScanOrder::kMinStretch))) {
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const DType dtype = stage.operands[i].dtype;
    // The last piece may reach past the last stretch.
    const int64_t bytes = (form.interval_steps + kPieceSteps) * form.width * bytes_of(dtype);
    buffers_.push_back({{.dtype = dtype}, out_.stack_buffer(bytes), out_.stack_buffer(bytes)});
    if (is_loaded(i) && form.access[i].step != 0) transpose_in(i);
  }
}

OperandMemory Stretches::memory(int64_t operand) const {
  const Operand& plain = buffers_[operand].plain;
  return {target_,
          plain,
          {.step = 1, .piece = std::min(kPieceSteps, kPieceBytes / bytes_of(plain.dtype))},
          first_,
          form_.width};
}

Reg Stretches::load(int64_t operand, const Reg& step) const {
  if (form_.access[operand].step == 0) return strip_.load(operand, first_, {});
  return memory(operand).load(buffers_[operand].by_step + step * memory(operand).vector_bytes(), {});
}

void Stretches::store(int64_t operand, const Reg& step, const Reg& value) const {
  memory(operand).store(buffers_[operand].by_step + step * memory(operand).vector_bytes(), value, {});
}

void Stretches::each_vector(const std::function<void(const Reg&, const LaneCount&)>& visit) const {
  const Reg whole = length_ / form_.width;
  const Reg left = length_ - whole * form_.width;
  out_.for_each(whole, [&](const Reg& index) { visit(index * form_.width, {}); });
  out_.when(out_.integer(0) < left, [&] { visit(whole * form_.width, left); });
}

Regs Stretches::stretch_addresses(int64_t operand, const Reg& step) const {
  const int64_t item_bytes = memory(operand).item_bytes();
  Regs addresses = {buffers_[operand].in_order + step * item_bytes};
  for (int64_t lane = 1; lane < form_.width; ++lane) addresses.push_back(addresses.back() + steps_ * item_bytes);
  return addresses;
}

void Stretches::transpose_in(int64_t operand) const {
  const OperandMemory own = memory(operand);
  const Buffers& buffers = buffers_[operand];
  // Lanes without elements get zeros, since arithmetic on uninitialised values might be slow.
  const Reg whole = length_ / form_.width;
  out_.for_each(steps_ - whole, [&](const Reg& index) {
    own.store(buffers.in_order + (whole + index) * own.vector_bytes(),
              out_.constants({{buffers.plain.dtype, 0}}, form_.width)[0], {});
  });
  each_vector([&](const Reg& position, const LaneCount& lanes) {
    own.store(buffers.in_order + position * own.item_bytes(), strip_.load(operand, first_ + position, lanes), {});
  });
  const int64_t piece = own.access().piece;
  const Regs stretches = stretch_addresses(operand, out_.integer(0));
  out_.for_each((steps_ + (piece - 1)) / piece,
                [&](const Reg& index) { own.copy_transposed(stretches, index * piece, buffers.by_step); });
}

void Stretches::transpose_out(int64_t operand) const {
  const OperandMemory own = memory(operand);
  const int64_t piece = own.access().piece;
  // The last piece is moved back to end with the stretch.
  out_.for_each((steps_ + (piece - 1)) / piece, [&](const Reg& index) {
    const Reg step = min(index * piece, steps_ + -piece);
    Regs vectors(piece);
    for (int64_t i = 0; i < piece; ++i) vectors[i] = load(operand, step + i);
    own.store_transposed(stretch_addresses(operand, step), vectors);
  });
  each_vector([&](const Reg& position, const LaneCount& lanes) {
    strip_.store(operand, first_ + position, own.load(buffers_[operand].in_order + position * own.item_bytes(), {}),
                 lanes);
  });
}

void Stretches::flush() const {
  for (const Store& store : stage_.outputs.stores) transpose_out(store.operand);
}

}  // namespace tilefold::cpu
