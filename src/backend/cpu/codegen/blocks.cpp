// The leaves of a pairwise fold, in the form FoldBlocked. The panel of columns stays in the second cache, a block's
// rows in the first, and the states of one block and strip in registers.

#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/leaves.h"
#include "backend/cpu/plan/pairwise_body.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// The lanes of a vector that copies rows. It covers any block.
constexpr int64_t kRowLanes = 8;
/// While columns are copied, the rows of memory this far ahead are prefetched.
constexpr int64_t kStepsAhead = 4;
/// More at once would fill the processor's queue of misses, and stall it.
constexpr int64_t kMaxPrefetchedBytes = 1024;

/// The fields of a BlockCall.
struct BlockCallRegs {
  Reg merges, block_entries, panel;
};

class BlockWriter {
 public:
  BlockWriter(const Target& target, const Stage& stage, const FoldForm& form, const FoldBlocked& loop,
              const Regs& arguments)
      : out_(*arguments[0].writer),
        target_(target),
        stage_(stage),
        form_(form),
        loop_(loop),
        body_(stage.elements, form.element_access),
        program_(LeafProgram::of(target, stage.folds(), body_.of_pair)),
        states_(program_.monoid.dtypes(), arguments[0], arguments[1], form.width),
        start_(emit_cursor_load(arguments[2], std::ssize(stage.operands))),
        steps_(StepRegs::load(arguments[3], std::ssize(stage.operands))),
        strips_(arguments[4]),
        rows_(arguments[5]),
        blocks_((rows_ + (loop.rows - 1)) / loop.rows),
        call_(emit_struct_load<BlockCall, BlockCallRegs>(arguments[6])),
        sweep_(target, stage.elements, start_),
        length_(min(start_[Cursor::RunLeft], out_.integer(form.leaf_steps))),
        panel_(body_.of_column.result_dtypes(), call_.panel, strips_ * (length_ + 1) * form.width, form.width),
        row_pitch_(ceil_align(form.leaf_steps, kRowLanes)),
        row_copy_(StateMemory::on_stack(out_, body_.of_row.result_dtypes(), row_pitch_ * kRowLanes, kRowLanes)) {}

  void write() const {
    std::ranges::any_of(form_.element_access, &Access::is_rearranged) ? copy_transposed_columns() : copy_columns();
    out_.for_each(blocks_, [&](const Reg& block) {
      // If the block reaches past the last row, that row is folded again.
      const Reg first = block * loop_.rows;
      std::vector<Regs> rows(loop_.rows);
      for (int64_t i = 0; i < loop_.rows; ++i) rows[i] = advanced(start_, steps_.inner, min(first + i, rows_ + -1));
      if (loop_.row_copy == AlongRun) copy_rows_along_run(rows);
      if (loop_.row_copy == AcrossRows) copy_across_rows(rows[0], rows_ - first);
      out_.for_each(strips_, [&](const Reg& strip) {
        prefetch_rows(rows, strip);
        out_.when(length_ < start_[Cursor::RunLeft], [&] { prefetch_columns(block, strip); });
        fold_block(rows, strip);
      });
    });
  }

 private:
  using enum FoldBlocked::RowCopy;

  static int64_t field(int64_t operand) { return Cursor::Addresses + operand; }
  bool is_of_rows(int64_t operand) const { return form_.element_access[operand].step == 0; }
  OperandMemory memory(int64_t operand, int64_t width) const {
    return {target_, stage_.operands[operand], form_.element_access[operand], steps_.lane[field(operand)], width};
  }
  Regs call(const Function& function, const Regs& arguments) const {
    return emit_call(out_, target_, function, arguments, form_.width);
  }

  Regs column_values(int64_t width, const SweepEmitter::Load& load) const {
    const Regs sources = sweep_.sources([&](int64_t operand) { return is_of_rows(operand) ? Reg() : load(operand); });
    return emit_call(out_, target_, body_.of_column, sources, width);
  }
  Regs row_values(int64_t width, const SweepEmitter::Load& load) const {
    const Regs sources = sweep_.sources([&](int64_t operand) { return is_of_rows(operand) ? load(operand) : Reg(); });
    return emit_call(out_, target_, body_.of_row, sources, width);
  }
  Reg panel_entry(const Reg& strip, const Reg& step) const { return (strip * (length_ + 1) + step) * form_.width; }

  /// In the order of memory: one step of all the columns at a time.
  void copy_columns() const {
    const Reg whole = start_[Cursor::ColumnsLeft] / form_.width;
    out_.for_each(length_, [&](const Reg& step) {
      const Regs first = advanced(start_, steps_.run, step);
      const auto copy = [&](const Reg& strip, const LaneCount& lanes) {
        const auto load = [&](int64_t operand) {
          const OperandMemory own = memory(operand, form_.width);
          const Reg address = first[field(operand)] + strip * steps_.outer[field(operand)];
          emit_prefetch(address + steps_.run[field(operand)] * kStepsAhead, own.spanned_bytes());
          return own.load(address, lanes);
        };
        panel_.store(panel_entry(strip, step), column_values(form_.width, load));
      };
      out_.for_each(min(whole, strips_), [&](const Reg& strip) { copy(strip, {}); });
      out_.when(whole < strips_, [&] { copy(whole, start_[Cursor::ColumnsLeft] - whole * form_.width); });
    });
  }

  /// One register of columns at a time. A register that lies past the last column gets the first columns again, since
  /// arithmetic on uninitialised values might be slow.
  void copy_transposed_columns() const {
    // Transposing a narrow dtype may need more lanes than a register of states has.
    const int64_t piece = std::ranges::max(form_.element_access, {}, &Access::piece).piece;
    const int64_t width = std::clamp(target_.vector_bytes / lane_bytes(stage_), piece, form_.width);
    const int64_t parts = form_.width / width;
    out_.for_each(strips_ * parts, [&](const Reg& index) {
      const Reg column = emit_select(index * width < start_[Cursor::ColumnsLeft], index * width, out_.integer(0));
      Regs cursor = advanced(start_, steps_.lane, column);
      cursor[Cursor::ColumnsLeft] = cursor[Cursor::ColumnsLeft] - column;
      std::vector<std::optional<LeafReader>> readers(stage_.operands.size());
      for (int64_t i = 0; stage_.elements.loads(i); ++i) {
        if (!is_of_rows(i))
          readers[i].emplace(LeafReader::open(memory(i, width), form_, steps_, cursor, field(i), length_));
      }
      const Reg strip = index / parts;
      out_.for_each(length_, [&](const Reg& step) {
        const auto load = [&](int64_t operand) { return readers[operand]->load({step}, cursor[Cursor::ColumnsLeft]); };
        panel_.with_width(width).store(panel_entry(strip, step) + (index - strip * parts) * width,
                                       column_values(width, load));
      });
    });
  }

  Regs load_rows(const Regs& cursor, const Regs& lane_step, const LaneCount& lanes) const {
    return row_values(kRowLanes, [&](int64_t operand) {
      return OperandMemory(target_, stage_.operands[operand], loop_.row_access[operand], lane_step[field(operand)],
                           kRowLanes)
          .load(cursor[field(operand)], lanes);
    });
  }

  void copy_rows_along_run(const std::vector<Regs>& rows) const {
    const Reg whole = length_ / kRowLanes;
    const Reg left = length_ - whole * kRowLanes;
    const auto copy = [&](const Reg& vector, const LaneCount& lanes) {
      const Reg step = vector * kRowLanes;
      for (int64_t i = 0; i < loop_.rows; ++i)
        row_copy_.store(step + i * row_pitch_, load_rows(advanced(rows[i], steps_.run, step), steps_.run, lanes));
    };
    out_.for_each(whole, [&](const Reg& vector) { copy(vector, {}); });
    out_.when(out_.integer(0) < left, [&] { copy(whole, left); });
  }

  void copy_across_rows(const Regs& first, const Reg& rows_left) const {
    const auto copy = [&](const LaneCount& lanes) {
      out_.for_each(length_, [&](const Reg& step) {
        row_copy_.store(step * kRowLanes, load_rows(advanced(first, steps_.run, step), steps_.inner, lanes));
      });
      return Regs();
    };
    out_.choose(rows_left < out_.integer(kRowLanes), [&] { return copy(rows_left); }, [&] { return copy({}); });
  }

  /// Visits share number `part` of the numbers below `count`.
  void each_in_share(const Reg& count, const Reg& part, const Reg& share,
                     const std::function<void(const Reg&)>& visit) const {
    out_.for_each(min(share, count - part * share), [&](const Reg& i) { visit(part * share + i); });
  }

  /// A copy does nothing but wait for memory, so the strips of a block share the prefetching of the next block's rows.
  void prefetch_rows(const std::vector<Regs>& rows, const Reg& strip) const {
    for (int64_t i = 0; loop_.row_copy != None && stage_.elements.loads(i); ++i) {
      if (!is_of_rows(i) || stage_.operands[i].is_index() || loop_.row_access[i].step != 1) continue;
      const int64_t line_steps = loop_.row_copy == AlongRun ? kCacheLineBytes / bytes_of(stage_.operands[i].dtype) : 1;
      const Reg lines = (length_ + (line_steps - 1)) / line_steps;
      const Reg ahead = steps_.inner[field(i)] * (loop_.rows * (loop_.row_copy == AlongRun ? 1 : 3));
      each_in_share(lines, strip, ceil_quotient(lines, strips_), [&](const Reg& line) {
        const Reg offset = ahead + line * steps_.run[field(i)] * line_steps;
        for (int64_t row = 0; row < (loop_.row_copy == AlongRun ? loop_.rows : 1); ++row)
          emit_prefetch(rows[row][field(i)] + offset, 1);
      });
    }
  }

  /// Likewise, the blocks share the prefetching of a strip's next leaf.
  void prefetch_columns(const Reg& block, const Reg& strip) const {
    const Reg steps_left = min(start_[Cursor::RunLeft] - length_, length_);
    for (int64_t i = 0; stage_.elements.loads(i); ++i) {
      const OperandMemory own = memory(i, form_.width);
      const bool is_transposed = own.access().piece > 0;
      if (is_of_rows(i) || stage_.operands[i].is_index() || (!is_transposed && own.spanned_bytes() == 0)) continue;
      const Reg first = start_[field(i)] + strip * steps_.outer[field(i)] + length_ * steps_.run[field(i)];
      const Reg count = is_transposed ? min(steps_left, out_.integer(1)) * form_.width : steps_left;
      const int64_t bytes = is_transposed ? form_.leaf_steps * own.item_bytes() : own.spanned_bytes();
      const Reg share = min(ceil_quotient(count, blocks_), out_.integer(ceil_div(kMaxPrefetchedBytes, bytes)));
      each_in_share(count, block, share, [&](const Reg& index) {
        emit_prefetch(first + index * (is_transposed ? steps_.lane : steps_.run)[field(i)], bytes);
      });
    }
  }

  /// As scalars.
  Regs values_of_row(const std::vector<Regs>& rows, int64_t i, const Reg& step) const {
    if (loop_.row_copy != None)
      return row_copy_.with_width(1).load(loop_.row_copy == AlongRun ? step + i * row_pitch_ : step * kRowLanes + i);
    return row_values(1, [&](int64_t operand) {
      return memory(operand, 1).load(rows[i][field(operand)] + step * steps_.run[field(operand)], {});
    });
  }

  void fold_block(const std::vector<Regs>& rows, const Reg& strip) const {
    Regs entries;
    for (const Regs& row : rows) entries.push_back(row[Cursor::Entry] + strip * form_.width);
    std::vector<Regs> carried(rows.size());
    out_.when(out_.integer(0) < call_.merges, [&] {
      for (const Reg& entry : entries) states_.prefetch(entry - call_.block_entries);
    });
    for (const LeafProgram::Pass& pass : program_.passes) run_pass(pass, rows, strip, carried);

    const int64_t size = std::ssize(program_.monoid.identity);
    Regs all;
    for (const Regs& state : carried) all = concat(all, state);
    all = out_.repeat(call_.merges, all, [&](const Reg& index, const Regs& later) {
      Regs merged;
      for (int64_t i = 0; i < loop_.rows; ++i) {
        const Regs earlier = states_.load(entries[i] - (index + 1) * call_.block_entries);
        merged = concat(merged, call(program_.monoid.combine, concat(earlier, slice(later, i * size, size))));
      }
      return merged;
    });
    // A row's last vector may overlap the next row's first, which must stay as it is.
    const Reg columns = start_[Cursor::ColumnsLeft] - strip * form_.width;
    const auto store_all = [&](bool is_whole) {
      // Backwards, so that the last row's own state replaces that of any repetition.
      for (int64_t i = loop_.rows; i-- > 0;) {
        const Reg entry = entries[i] - call_.merges * call_.block_entries;
        const Regs state = slice(all, i * size, size);
        states_.store(entry, is_whole ? state : emit_first_lanes(columns, state, states_.load(entry)));
      }
      return Regs();
    };
    out_.choose(columns < out_.integer(form_.width), [&] { return store_all(false); }, [&] { return store_all(true); });
  }

  void run_pass(const LeafProgram::Pass& pass, const std::vector<Regs>& rows, const Reg& strip,
                std::vector<Regs>& carried) const {
    const int64_t size = std::ssize(pass.monoid.identity);
    Regs identities;
    for (int64_t i = 0; i < loop_.rows; ++i)
      identities = concat(identities, out_.constants(pass.monoid.identity, form_.width));

    const Regs scalars = sweep_.sources([](int64_t) { return Reg(); });
    const StateMemory columns = panel_.from(panel_entry(strip, out_.integer(0)));
    const Regs folded = out_.repeat(length_, identities, [&](const Reg& step, const Regs& before) {
      const Regs tags = emit_call(out_, target_, pass.tags, {emit_conversion("trunc", step, DType::Int32)}, 1);
      const Regs shared = concat(scalars, columns.load(step * form_.width));
      Regs after;
      for (int64_t i = 0; i < loop_.rows; ++i) {
        after = concat(after, call(pass.step, concat(shared, values_of_row(rows, i, step), tags, carried[i],
                                                     slice(before, i * size, size))));
      }
      return after;
    });
    const Regs place = {start_[Cursor::Position], steps_.run[Cursor::Position],
                        emit_conversion("trunc", length_, DType::Int32)};
    for (int64_t i = 0; i < loop_.rows; ++i)
      carried[i] = call(pass.finish, concat(place, carried[i], slice(folded, i * size, size)));
  }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const FoldForm& form_;
  const FoldBlocked& loop_;
  PairwiseBody body_;
  LeafProgram program_;
  StateMemory states_;
  Regs start_;
  StepRegs steps_;
  Reg strips_;
  Reg rows_;
  Reg blocks_;
  BlockCallRegs call_;
  SweepEmitter sweep_;
  Reg length_;
  StateMemory panel_;
  int64_t row_pitch_;  ///< Of a copy along the run.
  StateMemory row_copy_;
};

}  // namespace

void emit_blocked_leaves(IrWriter& out, const Target& target, const Stage& stage, const FoldForm& form,
                         const FoldBlocked& loop) {
  out.function("leaves", 7, [&](const Regs& arguments) {
    BlockWriter(target, stage, form, loop, arguments).write();
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
