#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/leaves.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Writes the code for one vector of columns. What varies along them is copied once, into a buffer that stays in L1,
/// and each vector loaded from there serves a block of rows whose states stay in registers.
class BlockWriter {
 public:
  BlockWriter(const LeafContext& context, int64_t block_rows, const Regs& cursor)
      : out_(*cursor[0].writer),
        context_(context),
        target_(context.target),
        stage_(context.stage),
        form_(context.form),
        steps_(context.steps),
        cursor_(cursor),
        block_rows_(block_rows),
        length_(min(cursor[Cursor::RunLeft], out_.integer(form_.leaf_steps))),
        copies_(stage_.operands.size()) {
    for (int64_t i = 0; i < std::ssize(stage_.operands); ++i) {
      if (form_.element_access[i].step != 0) copies_[i] = copy_of(i);
    }
  }

  /// If the block reaches past the last row, that row is folded again.
  void fold_block(const StateMemory& states, const Reg& first_row, const Reg& row_count) const {
    std::vector<Regs> rows;
    rows.reserve(block_rows_);
    for (int64_t i = 0; i < block_rows_; ++i)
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

  /// Copies one register at a time. A register that lies past the last column gets the first columns again, since
  /// arithmetic on uninitialised values might be slow.
  StateMemory copy_of(int64_t operand) const {
    StateMemory copy =
        StateMemory::on_stack(out_, {stage_.operands[operand].dtype}, form_.leaf_steps * form_.width, form_.width);
    // Transposing a narrow dtype may need more lanes than a register of states has.
    const int64_t width =
        std::clamp(target_.vector_bytes / lane_bytes(stage_), form_.element_access[operand].piece, form_.width);
    const StateMemory parts = copy.with_width(width);
    out_.for_each(rolled(out_.integer(form_.width / width)), [&](const Reg& index) {
      const Reg entry = index * width;
      const Reg column = emit_select(entry < cursor_[Cursor::ColumnsLeft], entry, out_.integer(0));
      Regs cursor = advanced(cursor_, steps_.lane, column);
      cursor[Cursor::ColumnsLeft] = cursor[Cursor::ColumnsLeft] - column;
      const LeafReader reader =
          LeafReader::open(memory(operand, width), form_, steps_, cursor, Cursor::Addresses + operand, length_);
      out_.for_each(length_, [&](const Reg& step) {
        reader.prefetch({step});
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
    for (int64_t i = 0; i < block_rows_ * size; ++i)
      identities.push_back(out_.splat(out_.constant(pass.monoid.identity[i % size]), form_.width));

    const Regs folded = out_.repeat(length_, identities, [&](const Reg& step, const Regs& before) {
      const Regs tags = emit_call(out_, target_, pass.tags, {emit_conversion("trunc", step, DType::Int32)}, 1);
      Regs after;
      for (int64_t i = 0; i < block_rows_; ++i) {
        const Regs sources = context_.sweep.sources([&](int64_t operand) {
          if (const std::optional<StateMemory>& copy = copies_[operand]) return copy->load(step * form_.width)[0];
          const int64_t field = Cursor::Addresses + operand;
          return memory(operand, form_.width).load(rows[i][field] + step * steps_.run[field], {});
        });
        after = concat(after, call(pass.step, concat(sources, tags, carried[i], slice(before, i * size, size))));
      }
      return after;
    });
    const Regs place = {cursor_[Cursor::Position], steps_.run[Cursor::Position],
                        emit_conversion("trunc", length_, DType::Int32)};
    for (int64_t i = 0; i < block_rows_; ++i)
      carried[i] = call(pass.finish, concat(place, carried[i], slice(folded, i * size, size)));
  }

  IrWriter& out_;
  const LeafContext& context_;
  const Target& target_;
  const Stage& stage_;
  const FoldForm& form_;
  const StepRegs& steps_;
  const Regs& cursor_;
  int64_t block_rows_;
  Reg length_;
  std::vector<std::optional<StateMemory>> copies_;
};

}  // namespace

void emit_blocked_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program,
                         const FoldForm& form, int64_t block_rows) {
  out.function("leaves", 6, [&](const Regs& arguments) {
    const int64_t operands = std::ssize(stage.operands);
    const Regs start = emit_cursor_load(arguments[2], operands);
    const LeafContext context{
        target, stage, form, program, {target, stage.elements, start}, StepRegs::load(arguments[3], operands), {}};
    const StateMemory states(program.monoid.dtypes(), arguments[0], arguments[1], form.width);
    const Reg& rows = arguments[5];
    // Backwards, since the states of a row's last vector overlap those of the next row's first.
    out.for_each(arguments[4], [&](const Reg& done) {
      const Regs cursor = advanced(start, context.steps.outer, arguments[4] - done + -1);
      const BlockWriter writer(context, block_rows, cursor);
      out.for_each((rows + (block_rows - 1)) / block_rows,
                   [&](const Reg& block) { writer.fold_block(states, block * block_rows, rows); });
    });
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
