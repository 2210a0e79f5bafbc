#include "backend/cpu/emit_leaves.h"

#include <algorithm>

#include "backend/cpu/emit_rows.h"
#include "backend/cpu/emit_scalar.h"
#include "backend/cpu/emit_shuffles.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// The position of each lane's first element. Packed vectors start at `column` of their period.
Reg lane_positions(const Form& form, const Reg& first, const Reg& position_stride, const Reg& column) {
  IrWriter& out = *first.writer;
  // Narrow lanes make the division cheap.
  Reg lane = out.sequence(DType::UInt16, progression(form.width));
  if (form.period > 1) {
    lane = lane + emit_conversion("trunc", column, DType::UInt16);
    lane = out.emit(lane.dtype, lane.width, "udiv {}, splat (i16 {})", lane.typed(), form.period);
  }
  return emit_conversion("zext", lane, DType::Int64) * position_stride + first;
}

/// Writes the code for one vector of leaves, following the steps that `Order` sets out.
class LeafWriter {
 public:
  LeafWriter(const LeafContext& context, const Regs& cursor)
      : out_(*cursor[0].writer), context_(context), target_(context.target), form_(context.form) {
    const auto& [target, stage, form, program, sweep, steps, labels] = context;
    const Reg length =
        form.run ? out_.integer(*form.run) : min(cursor[Cursor::RunLeft], out_.integer(form.lanes * form.leaf_steps));
    full_steps_ = length / form.lanes;
    const Reg& position_stride = steps.run[Cursor::Position];
    Reg first_position = cursor[Cursor::Position];
    if (form.is_across()) {
      columns_ = cursor[Cursor::ColumnsLeft];
    } else {
      const Reg column =
          form.period == 1 ? out_.integer(0) : out_.integer(form.period * form.width) - cursor[Cursor::ColumnsLeft];
      last_step_lanes_ = (length - full_steps_ * form.lanes) * form.period - column;
      first_position = lane_positions(form, first_position, position_stride, column);
    }
    Reg lane_steps = emit_conversion("trunc", full_steps_, DType::Int32);
    if (last_step_lanes_)
      lane_steps = lane_steps + emit_conversion("zext", emit_lane_mask(*last_step_lanes_, form.width, 4), DType::Int32);
    place_ = {first_position, position_stride * form.lanes, lane_steps};
    // The operands that the sweep loads come first.
    for (int64_t i = 0; stage.elements.loads(i); ++i) {
      const int64_t field = Cursor::Addresses + i;
      const OperandMemory memory(target, stage.operands[i], form.element_access[i], steps.lane[field], form.width);
      readers_.push_back(LeafReader::open(memory, form, steps, cursor, field, full_steps_));
    }
    if (form.is_buffered) fill_buffer(stage.elements.body);
  }

  /// Gives the leaves' states. Where masks cost something, whole vectors get a copy of the code that has none.
  Regs run() {
    const LeafProgram& program = context_.program;
    const auto run_passes = [&](const LaneCount& columns) {
      columns_ = columns;
      Regs carried;
      // The last pass has the most arithmetic for the memory to work behind.
      for (const LeafProgram::Pass& pass : program.passes)
        carried = run_pass(pass, carried, &pass == &program.passes.back());
      return carried;
    };
    const LaneCount columns = columns_;
    if (!columns || buffer_ || target_.least_masked_bytes == 1 ||
        std::ranges::none_of(readers_, &LeafReader::loads_in_place))
      return run_passes(columns);
    return out_.choose(
        *columns < out_.integer(form_.width), [&] { return run_passes(columns); }, [&] { return run_passes({}); });
  }

 private:
  void fill_buffer(const Function& body) {
    const StateMemory& buffer = buffer_.emplace(
        StateMemory::on_stack(out_, body.result_dtypes(), (form_.leaf_steps + 1) * form_.width, form_.width));
    prefetches_ = true;
    const auto fill = [&](const Reg& step, const LaneCount& lanes) {
      buffer.store(step * form_.width, call(body, load_sources({step}, lanes)));
    };
    out_.for_each(full_steps_, [&](const Reg& step) { fill(step, columns_); });
    if (last_step_lanes_) out_.when(out_.integer(0) < *last_step_lanes_, [&] { fill(full_steps_, last_step_lanes_); });
  }

  Regs load_sources(const Step& step, const LaneCount& lanes) const {
    return context_.sweep.sources([&](int64_t operand) {
      if (prefetches_) readers_[operand].prefetch(step);
      return readers_[operand].load(step, lanes);
    });
  }

  /// Gives what the pass carries on.
  Regs run_pass(const LeafProgram::Pass& pass, const Regs& carried, bool prefetches) {
    prefetches_ = prefetches;
    const Reg groups = full_steps_ / form_.chains;
    const Reg grouped = groups * form_.chains;
    Regs state = out_.repeat(
        form_.chains == 1 ? out_.integer(0) : full_steps_ - grouped, fold_groups(pass, carried, groups),
        [&](const Reg& i, const Regs& before) { return fold_step(pass, carried, before, {grouped + i}, columns_); });
    if (last_step_lanes_) state = fold_partial_step(pass, carried, state, *last_step_lanes_);
    return call(pass.finish, concat(place_, carried, state));
  }

  Regs call(const Function& function, const Regs& arguments) const {
    return emit_call(out_, target_, function, arguments, form_.width);
  }

  Regs fold_groups(const LeafProgram::Pass& pass, const Regs& carried, const Reg& groups) const {
    Regs identity = out_.constants(pass.monoid.identity, form_.width);
    if (groups.known == 0) return identity;

    const int64_t size = std::ssize(identity);
    Regs chains;
    for (int64_t chain = 0; chain < form_.chains; ++chain) chains = concat(chains, identity);
    chains = out_.repeat(groups, chains, [&](const Reg& group, const Regs& before) {
      const Reg first = group * form_.chains;
      Regs after;
      for (int64_t chain = 0; chain < form_.chains; ++chain) {
        after = concat(after, fold_step(pass, carried, slice(before, chain * size, size), {first, chain}, columns_));
      }
      return after;
    });
    // Each merge of the first two goes to the back, which builds the tree level by level.
    while (std::ssize(chains) > size)
      chains = concat(slice(chains, 2 * size, std::ssize(chains) - 2 * size),
                      call(pass.monoid.combine, slice(chains, 0, 2 * size)));
    return chains;
  }

  /// Lanes past the end of the run keep their state: what the body makes of their zeros need not be the identity.
  Regs fold_partial_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state,
                         const Reg& lanes) const {
    const auto fold = [&] {
      return emit_first_lanes(lanes, fold_step(pass, carried, state, {full_steps_}, lanes), state);
    };
    return out_.choose(out_.integer(0) < lanes, fold, [&] { return state; });
  }

  Regs fold_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state, const Step& step,
                 const LaneCount& lanes) const {
    const Regs sources = buffer_ ? buffer_->load(step.number() * form_.width) : load_sources(step, lanes);
    const StateMemory& labels = context_.labels[&pass - context_.program.passes.data()];
    return call(pass.step, concat(sources, labels.with_width(1).load(step.number()), carried, state));
  }

  IrWriter& out_;
  const LeafContext& context_;
  const Target& target_;
  const Form& form_;
  Reg full_steps_;
  LaneCount columns_;
  LaneCount last_step_lanes_;
  Regs place_;
  std::vector<LeafReader> readers_;
  std::optional<StateMemory> buffer_;
  bool prefetches_ = false;
};

/// Loading a label takes none of the vector units' time, and broadcasting it from a counter would.
StateMemory label_table(IrWriter& out, const Target& target, const Function& labels, int64_t leaf_steps) {
  constexpr int64_t kWidth = 16;
  const int64_t count = leaf_steps / kWidth + 1;
  StateMemory table = StateMemory::on_stack(out, labels.result_dtypes(), count * kWidth, kWidth);
  if (labels.results.empty()) return table;
  out.for_each(rolled(out.integer(count)), [&](const Reg& index) {
    const Reg steps =
        out.sequence(DType::Int32, progression(kWidth)) + emit_conversion("trunc", index * kWidth, DType::Int32);
    table.store(index * kWidth, emit_call(out, target, labels, {steps}, kWidth));
  });
  return table;
}

}  // namespace

void emit_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program,
                 const Form& form) {
  out.function("leaves", 6, [&](const Regs& arguments) {
    const int64_t operands = std::ssize(stage.operands);
    const StateMemory states(program.monoid.dtypes(), arguments[0], arguments[1], form.width);
    const Regs start = emit_cursor_load(arguments[2], operands);
    LeafContext context{
        target, stage, form, program, {target, stage.elements, start}, StepRegs::load(arguments[3], operands), {}};
    for (const LeafProgram::Pass& pass : program.passes)
      context.labels.push_back(label_table(out, target, pass.labels, form.leaf_steps));
    const StepRegs& steps = context.steps;
    const auto fold_leaves = [&](const Reg&, const Regs& cursor) {
      states.store(cursor[Cursor::Entry],
                   form.is_rowwise ? emit_rows(context, cursor) : LeafWriter(context, cursor).run());
      return advanced(cursor, steps.inner, out.integer(1));
    };
    out.repeat(arguments[4], start, [&](const Reg&, const Regs& cursor) {
      out.repeat(arguments[5], cursor, fold_leaves);
      return advanced(cursor, steps.outer, out.integer(1));
    });
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
