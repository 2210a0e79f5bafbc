#include "backend/cpu/codegen/leaves.h"

#include <algorithm>

#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/rows.h"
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

  /// Gives the states of several vectors of leaves of one length, end to end. None has fewer columns than the last.
  /// Where masks cost something, whole vectors get a copy of the code that has none.
  static Regs run(std::span<LeafWriter> leaves) {
    const LeafWriter& last = leaves.back();
    if (!last.columns_ || last.buffer_ || last.target_.least_masked_bytes == 1 ||
        std::ranges::none_of(last.readers_, &LeafReader::loads_in_place))
      return run_passes(leaves);
    const auto run_whole = [&] {
      for (LeafWriter& leaf : leaves) leaf.columns_.reset();
      return run_passes(leaves);
    };
    return last.out_.choose(
        *last.columns_ < last.out_.integer(last.form_.width), [&] { return run_passes(leaves); }, run_whole);
  }

 private:
  /// The leaves share the loop over their groups.
  static Regs run_passes(std::span<LeafWriter> leaves) {
    const LeafWriter& first = leaves[0];
    const std::vector<LeafProgram::Pass>& passes = first.context_.program.passes;
    const Reg groups = first.full_steps_ / first.form_.chains;
    std::vector<Regs> carried(leaves.size());
    for (const LeafProgram::Pass& pass : passes) {
      // The last pass has the most arithmetic for the memory to work behind.
      for (LeafWriter& leaf : leaves) leaf.prefetches_ = &pass == &passes.back();
      const Regs identity = first.out_.constants(pass.monoid.identity, first.form_.width);
      const int64_t size = std::ssize(identity) * (groups.known == 0 ? 1 : first.form_.chains);
      Regs chains;
      while (std::ssize(chains) < size * std::ssize(leaves)) chains = concat(chains, identity);
      chains = first.out_.repeat(groups, chains, [&](const Reg& group, const Regs& before) {
        const Reg step = group * first.form_.chains;
        Regs after;
        for (int64_t i = 0; i < std::ssize(leaves); ++i)
          after = concat(after, leaves[i].fold_group(pass, carried[i], slice(before, i * size, size), step));
        return after;
      });
      for (int64_t i = 0; i < std::ssize(leaves); ++i)
        carried[i] = leaves[i].end_pass(pass, carried[i], slice(chains, i * size, size), groups * first.form_.chains);
    }
    Regs states;
    for (const Regs& state : carried) states = concat(states, state);
    return states;
  }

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

  Regs call(const Function& function, const Regs& arguments) const {
    return emit_call(out_, target_, function, arguments, form_.width);
  }

  /// One step for each chain, from step `first` on. A scalar that needs no chains stays in the first, to save
  /// registers.
  Regs fold_group(const LeafProgram::Pass& pass, const Regs& carried, Regs chains, const Reg& first) const {
    const int64_t size = std::ssize(pass.monoid.identity);
    for (int64_t chain = 0; chain < form_.chains; ++chain) {
      const auto place = [&](int64_t scalar) { return pass.needs_chains[scalar] ? chain * size + scalar : scalar; };
      Regs state;
      for (int64_t scalar = 0; scalar < size; ++scalar) state.push_back(chains[place(scalar)]);
      state = fold_step(pass, carried, state, {first, chain}, columns_);
      for (int64_t scalar = 0; scalar < size; ++scalar) chains[place(scalar)] = state[scalar];
    }
    return chains;
  }

  /// Merges the chains, folds in the steps from `grouped` on, and gives what the pass carries on.
  Regs end_pass(const LeafProgram::Pass& pass, const Regs& carried, Regs chains, const Reg& grouped) const {
    // As constants, the copies that no step has touched hold no register in the loop.
    const Regs identity = out_.constants(pass.monoid.identity, form_.width);
    for (size_t i = identity.size(); i < chains.size(); ++i) {
      if (!pass.needs_chains[i % identity.size()]) chains[i] = identity[i % identity.size()];
    }
    // Each merge of the first two goes to the back, which builds the tree level by level.
    for (const int64_t size = std::ssize(pass.monoid.identity); std::ssize(chains) > size;)
      chains = concat(slice(chains, 2 * size, std::ssize(chains) - 2 * size),
                      call(pass.monoid.combine, slice(chains, 0, 2 * size)));
    Regs state = out_.repeat(
        form_.chains == 1 ? out_.integer(0) : full_steps_ - grouped, chains,
        [&](const Reg& i, const Regs& before) { return fold_step(pass, carried, before, {grouped + i}, columns_); });
    if (last_step_lanes_) state = fold_partial_step(pass, carried, state, *last_step_lanes_);
    return call(pass.finish, concat(place_, carried, state));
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

/// The two loops of `leaves`.
struct Nest {
  Regs start;
  Reg outer;
  Reg inner;
};

void walk(const Nest& nest, const StepRegs& steps, const std::function<void(const Regs& cursor)>& visit) {
  IrWriter& out = *nest.outer.writer;
  out.repeat(nest.outer, nest.start, [&](const Reg&, const Regs& row) {
    out.repeat(nest.inner, row, [&](const Reg&, const Regs& cursor) {
      visit(cursor);
      return advanced(cursor, steps.inner, out.integer(1));
    });
    return advanced(row, steps.outer, out.integer(1));
  });
}

/// The last step along the run or the columns may be shorter than the others.
Reg even_steps(const Reg& count, const Regs& step) {
  return count + max(step[Cursor::RunLeft] + step[Cursor::ColumnsLeft], count.writer->integer(-1));
}

/// Cuts one of the loops into a stretch for each stream, and gives what is left over.
Nest fold_streams(const LeafContext& context, const StateMemory& states, const Nest& nest) {
  IrWriter& out = *nest.outer.writer;
  const int64_t streams = context.form.streams;
  const Reg zero = out.integer(0);
  const Reg outer = even_steps(nest.outer, context.steps.outer) / streams;
  const Reg cuts_outer = zero < outer;
  const Reg inner = emit_select(cuts_outer, zero, even_steps(nest.inner, context.steps.inner) / streams);
  const auto skipped = [&](const Regs& cursor, int64_t stretches) {
    return advanced(advanced(cursor, context.steps.outer, outer * stretches), context.steps.inner, inner * stretches);
  };
  const Nest stretch{nest.start, emit_select(cuts_outer, outer, nest.outer),
                     emit_select(cuts_outer, nest.inner, inner)};
  walk(stretch, context.steps, [&](const Regs& first) {
    std::vector<LeafWriter> leaves;
    Regs entries;
    for (int64_t i = 0; i < streams; ++i) {
      Regs cursor = skipped(first, i);
      // Every stream has a leaf of this length, even if it has less of the run left.
      cursor[Cursor::RunLeft] = first[Cursor::RunLeft];
      leaves.emplace_back(context, cursor);
      entries.push_back(cursor[Cursor::Entry]);
    }
    const Regs folded = LeafWriter::run(leaves);
    const int64_t size = std::ssize(folded) / streams;
    for (int64_t i = 0; i < streams; ++i) states.store(entries[i], slice(folded, i * size, size));
  });
  return {skipped(nest.start, streams), nest.outer - outer * streams, nest.inner - inner * streams};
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
    const Nest all{start, arguments[4], arguments[5]};
    walk(form.streams > 1 ? fold_streams(context, states, all) : all, context.steps, [&](const Regs& cursor) {
      if (form.is_rowwise) return states.store(cursor[Cursor::Entry], emit_rows(context, cursor));
      LeafWriter leaves(context, cursor);
      states.store(cursor[Cursor::Entry], LeafWriter::run({&leaves, 1}));
    });
    return out.integer(0);
  });
}

}  // namespace tilefold::cpu
