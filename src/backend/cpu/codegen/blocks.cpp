#include "backend/cpu/codegen/blocks.h"

#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/leaf_context.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Writes the code for one vector of columns. What varies along them is copied once, into a buffer that stays in L1,
/// and each vector loaded from there serves a block of rows whose states stay in registers.
class BlockWriter {
 public:
  BlockWriter(const LeafContext& context, const Regs& cursor)
      : out_(*cursor[0].writer),
        context_(context),
        target_(context.target),
        stage_(context.stage),
        form_(context.form),
        steps_(context.steps),
        cursor_(cursor),
        length_(min(cursor[Cursor::RunLeft], out_.integer(form_.leaf_steps))),
        copies_(stage_.operands.size()) {
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      if (form_.element_access[i].step != 0) copies_[i] = copy_of(i);
    }
  }

  /// Rows past the last repeat it.
  void fold_block(const StateMemory& states, const Reg& first_row, const Reg& row_count) const {
    std::vector<Regs> rows;
    rows.reserve(form_.block_rows);
    for (int64_t i = 0; i < form_.block_rows; ++i)
      rows.push_back(advanced(cursor_, steps_.inner, min(first_row + i, row_count + -1)));
    std::vector<Regs> carried(rows.size());
    for (const LeafProgram::Pass& pass : context_.program.passes) run_pass(pass, rows, carried);
    for (size_t i = 0; i < rows.size(); ++i) states.store(rows[i][Cursor::Entry], carried[i]);
  }

 private:
  OperandMemory memory(int64_t operand, int64_t width) const {
    return {target_, stage_.operands[operand], form_.element_access[operand], steps_.lane[Cursor::Addresses + operand],
            width};
  }

  /// It goes a register at a time. One that lies past the last column repeats the first, as garbage might be slow.
  StateMemory copy_of(int64_t operand) const {
    StateMemory copy =
        StateMemory::on_stack(out_, {stage_.operands[operand].dtype}, form_.leaf_steps * form_.width, form_.width);
    Form part = form_;
    // A narrow operand's square of pieces may be wider than a register of states.
    part.width =
        std::clamp(target_.vector_bytes / lane_bytes(stage_), form_.element_access[operand].piece, form_.width);
    const StateMemory parts = copy.with_width(part.width);
    out_.for_each(rolled(out_.integer(form_.width / part.width)), [&](const Reg& index) {
      const Reg entry = index * part.width;
      const Reg column = emit_select(entry < cursor_[Cursor::ColumnsLeft], entry, out_.integer(0));
      Regs cursor = advanced(cursor_, steps_.lane, column);
      cursor[Cursor::ColumnsLeft] = cursor[Cursor::ColumnsLeft] - column;
      const LeafReader reader =
          LeafReader::open(memory(operand, part.width), part, steps_, cursor, Cursor::Addresses + operand, length_);
      out_.for_each(length_, [&](const Reg& step) {
        parts.store(step * form_.width + entry, {reader.load({step}, cursor[Cursor::ColumnsLeft])});
      });
    });
    return copy;
  }

  Regs call(const Function& function, const Regs& arguments) const {
    return emit_call(out_, target_, function, arguments, form_.width);
  }

  void run_pass(const LeafProgram::Pass& pass, const std::vector<Regs>& rows, std::vector<Regs>& carried) const {
    const int64_t size = std::ssize(pass.monoid.identity);
    Regs identities;
    for (int64_t i = 0; i < form_.block_rows * size; ++i)
      identities.push_back(out_.splat(out_.constant(pass.monoid.identity[i % size]), form_.width));

    const Regs folded = out_.repeat(length_, identities, [&](const Reg& step, const Regs& before) {
      const Regs labels = emit_call(out_, target_, pass.labels, {emit_conversion("trunc", step, DType::Int32)}, 1);
      Regs after;
      for (int64_t i = 0; i < form_.block_rows; ++i) {
        const Regs sources = context_.sweep.sources([&](int64_t operand) {
          if (const std::optional<StateMemory>& copy = copies_[operand]) return copy->load(step * form_.width)[0];
          const int64_t field = Cursor::Addresses + operand;
          return memory(operand, form_.width).load(rows[i][field] + step * steps_.run[field], {});
        });
        after = concat(after, call(pass.step, concat(sources, labels, carried[i], slice(before, i * size, size))));
      }
      return after;
    });
    const Regs place = {cursor_[Cursor::Position], steps_.run[Cursor::Position],
                        emit_conversion("trunc", length_, DType::Int32)};
    for (int64_t i = 0; i < form_.block_rows; ++i)
      carried[i] = call(pass.finish, concat(place, carried[i], slice(folded, i * size, size)));
  }

  IrWriter& out_;
  const LeafContext& context_;
  const Target& target_;
  const Stage& stage_;
  const Form& form_;
  const StepRegs& steps_;
  const Regs& cursor_;
  Reg length_;
  std::vector<std::optional<StateMemory>> copies_;
};

}  // namespace

void emit_blocks(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program,
                 const Form& form) {
  out.function("leaves", 6, [&](const Regs& arguments) {
    const int64_t operands = std::ssize(stage.operands);
    const Regs start = emit_cursor_load(arguments[2], operands);
    const LeafContext context{
        target, stage, form, program, {target, stage.elements, start}, StepRegs::load(arguments[3], operands), {}};
    const StateMemory states(program.monoid.dtypes(), arguments[0], arguments[1], form.width);
    const Reg& rows = arguments[5];
    // From the last vector back, since that one spills into the next row's first.
    out.for_each(arguments[4], [&](const Reg& done) {
      const Regs cursor = advanced(start, context.steps.outer, arguments[4] - done + -1);
      const BlockWriter writer(context, cursor);
      out.for_each((rows + (form.block_rows - 1)) / form.block_rows,
                   [&](const Reg& block) { writer.fold_block(states, block * form.block_rows, rows); });
    });
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
