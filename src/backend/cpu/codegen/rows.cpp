#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/leaves.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Writes the code for one vector of leaves. A pass goes along each row with a chain in every lane, and then the rows
/// merge their chains together, which leaves a lane for each row.
class RowWriter {
 public:
  RowWriter(const LeafContext& context, int64_t chains, const Regs& cursor)
      : out_(*cursor[0].writer),
        context_(context),
        target_(context.target),
        form_(context.form),
        steps_(context.steps),
        cursor_(cursor),
        chains_(chains),
        length_(min(cursor[Cursor::RunLeft], out_.integer(form_.leaf_steps))) {}

  Regs run() const {
    const std::vector<LeafProgram::Pass>& passes = context_.program.passes;
    const Regs place = {cursor_[Cursor::Position], steps_.run[Cursor::Position],
                        emit_conversion("trunc", length_, DType::Int32)};
    Regs carried;
    for (size_t i = 0; i < passes.size(); ++i) {
      const LeafProgram::Pass& pass = passes[i];
      const Regs state = run_pass(pass, context_.tags[i], carried, i + 1 == passes.size());
      carried = emit_call(out_, target_, pass.finish, concat(place, carried, state), form_.width);
    }
    return carried;
  }

 private:
  Regs run_pass(const LeafProgram::Pass& pass, const StateMemory& tags, const Regs& carried, bool prefetches) const {
    const int64_t width = form_.width;
    std::vector<DType> carried_dtypes;
    for (const Reg& scalar : carried) carried_dtypes.push_back(scalar.dtype);
    const StateMemory by_row = StateMemory::on_stack(out_, carried_dtypes, width, width);
    by_row.store(out_.integer(0), carried);

    const StateMemory chains = StateMemory::on_stack(out_, pass.monoid.dtypes(), width * width, width);
    out_.for_each(rolled(out_.integer(width)), [&](const Reg& row) {
      // Lanes past the last row fold that row again.
      const Regs start = advanced(cursor_, steps_.lane, min(row, cursor_[Cursor::ColumnsLeft] + -1));
      Regs state =
          fold_row(pass, tags, by_row.with_width(1).load(row), start, prefetches ? ahead_of(start, row) : Regs());
      for (int64_t half = chains_ / 2; half >= width; half /= 2)
        state = merged(pass.monoid, state, state, progression(half), half);
      chains.store(row * width, state);
    });
    return merged_chains(pass.monoid, chains, 0, 1);
  }

  /// The addresses that a row prefetches. If the rows lie end to end, each prefetches the next stretch of their memory,
  /// so that together they go through it in order.
  Regs ahead_of(Regs start, const Reg& row) const {
    for (size_t field = Cursor::Addresses; field < start.size(); ++field) {
      const Reg& stride = steps_.run[field];
      const Reg row_bytes_done = steps_.lane[field] - cursor_[Cursor::RunLeft] * stride;
      const Reg in_turn = cursor_[field] + row_bytes_done * (form_.width - 1) + row * length_ * stride;
      start[field] = emit_select(steps_.is_in_memory_order(field), in_turn, start[field]) + steps_.near[field];
    }
    return start;
  }

  Regs fold_row(const LeafProgram::Pass& pass, const StateMemory& tags, const Regs& carried, const Regs& start,
                const Regs& ahead) const {
    const int64_t chains = chains_;
    Regs context;
    for (const Reg& scalar : carried) context.push_back(out_.splat(scalar, chains));
    const auto fold_step = [&](const Reg& first, const Regs& state, const LaneCount& lanes) {
      const Regs sources = context_.sweep.sources([&](int64_t operand) {
        const int64_t field = Cursor::Addresses + operand;
        const OperandMemory memory(target_, context_.stage.operands[operand], form_.element_access[operand],
                                   steps_.run[field], chains);
        const Reg address = start[field] + first * memory.lane_stride();
        if (!ahead.empty()) emit_prefetch(ahead[field] + first * memory.lane_stride(), memory.spanned_bytes());
        return memory.load(address, lanes);
      });
      return emit_call(out_, target_, pass.step, concat(sources, tags.with_width(chains).load(first), context, state),
                       chains);
    };
    const Reg whole = length_ / chains;
    const Reg left = length_ - whole * chains;
    Regs state = out_.repeat(whole, out_.constants(pass.monoid.identity, chains),
                             [&](const Reg& i, const Regs& before) { return fold_step(i * chains, before, {}); });
    return out_.choose(
        out_.integer(0) < left, [&] { return emit_first_lanes(left, fold_step(whole * chains, state, left), state); },
        [&] { return state; });
  }

  /// Merges the chains of the rows `first`, `first + pitch` and so on into one vector, with `pitch` lanes for each row.
  /// Only the first level of shuffles crosses the halves of a register.
  Regs merged_chains(const Monoid& monoid, const StateMemory& chains, int64_t first, int64_t pitch) const {
    if (pitch == form_.width) return chains.load(out_.integer(first * form_.width));
    std::vector<int64_t> earlier = progression(form_.width);
    for (int64_t& lane : earlier) lane += (lane & pitch) != 0 ? form_.width - pitch : 0;
    const Regs even_rows = merged_chains(monoid, chains, first, 2 * pitch);
    return merged(monoid, even_rows, merged_chains(monoid, chains, first + pitch, 2 * pitch), earlier, pitch);
  }

  /// Combines each of these lanes of `a` and `b`, laid end to end, with the lane that lies `gap` after it.
  Regs merged(const Monoid& monoid, const Regs& a, const Regs& b, std::vector<int64_t> lanes, int64_t gap) const {
    Regs both;
    for (size_t i = 0; i < a.size(); ++i) both.push_back(out_.shuffle(a[i], b[i], lanes));
    for (int64_t& lane : lanes) lane += gap;
    for (size_t i = 0; i < a.size(); ++i) both.push_back(out_.shuffle(a[i], b[i], lanes));
    return emit_call(out_, target_, monoid.combine, both, std::ssize(lanes));
  }

  IrWriter& out_;
  const LeafContext& context_;
  const Target& target_;
  const FoldForm& form_;
  const StepRegs& steps_;
  const Regs& cursor_;
  int64_t chains_;
  Reg length_;
};

}  // namespace

Regs emit_rowwise_leaves(const LeafContext& context, int64_t chains, const Regs& cursor) {
  return RowWriter(context, chains, cursor).run();
}

}  // namespace tilefold::cpu
