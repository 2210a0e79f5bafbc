#include "backend/cpu/codegen/leaves.h"

#include <algorithm>

#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// The position of each lane's first element. Packed vectors start at `column` of their `period` of outputs.
Reg lane_positions(const FoldForm& form, const Reg& first, const Reg& position_stride, const Reg& column,
                   const Reg& period) {
  IrWriter& out = *first.writer;
  Reg lane = out.sequence(DType::UInt32, progression(form.width));
  if (form.loop.is<FoldPacked>()) {
    // Vectors have no division. This reciprocal is exact for every lane of every period.
    constexpr int kBits = 20;
    const Reg reciprocal = emit_conversion("trunc", ceil_quotient(out.integer(1 << kBits), period), DType::UInt32);
    lane = (lane + emit_conversion("trunc", column, DType::UInt32)) * reciprocal;
    lane = out.emit(lane.dtype, lane.width, "lshr {}, splat (i32 {})", lane.typed(), kBits);
  }
  return emit_conversion("zext", lane, DType::Int64) * position_stride + first;
}

/// Writes the code for one vector of leaves, in the FoldOrder.
class LeafWriter {
 public:
  LeafWriter(const LeafContext& context, const LeafLoop& loop, const Regs& cursor)
      : out_(*cursor[0].writer), context_(context), target_(context.target), form_(context.form), loop_(loop) {
    const auto& [target, stage, form, program, sweep, steps, tags] = context;
    const int64_t lanes = form.lanes_per_output();
    const Reg length = loop.unrolled_run ? out_.integer(*loop.unrolled_run)
                                         : min(cursor[Cursor::RunLeft], out_.integer(lanes * form.leaf_steps));
    full_steps_ = length / lanes;
    const Reg& position_stride = steps.run[Cursor::Position];
    Reg first_position = cursor[Cursor::Position];
    if (form.has_output_per_lane()) {
      columns_ = emit_lane_count(cursor[Cursor::ColumnsLeft], form.width);
    } else {
      const bool is_packed = form.loop.is<FoldPacked>();
      const Reg period = is_packed ? steps.run[Cursor::ColumnsLeft] : out_.integer(1);
      const Reg column = is_packed ? period * form.width - cursor[Cursor::ColumnsLeft] : out_.integer(0);
      last_step_lanes_ = (length - full_steps_ * lanes) * period - column;
      first_position = lane_positions(form, first_position, position_stride, column, period);
    }
    Reg lane_steps = emit_conversion("trunc", full_steps_, DType::Int32);
    if (last_step_lanes_)
      lane_steps = lane_steps + emit_conversion("zext", emit_lane_mask(*last_step_lanes_, form.width, 4), DType::Int32);
    place_ = {first_position, position_stride * lanes, lane_steps};
    // The operands that the sweep loads come first.
    for (int64_t i = 0; stage.elements.loads(i); ++i) {
      const int64_t field = Cursor::Addresses + i;
      const OperandMemory memory(target, stage.operands[i], form.element_access[i], steps.lane[field], form.width);
      readers_.push_back(LeafReader::open(memory, form, steps, cursor, field, full_steps_));
    }
    if (loop.is_buffered) fill_buffer(stage.elements.body);
  }

  /// Folds several vectors of leaves of one length, and gives their states end to end. Only the last may lack columns.
  /// On a processor whose masks are slow, the code is written a second time without masks, for whole vectors.
  static Regs run(std::span<LeafWriter> leaves) {
    const LeafWriter& last = leaves.back();
    if (!last.columns_ || last.buffer_ || last.target_.min_masked_bytes == 1 ||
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
  /// All the vectors share one loop over *groups*, which have one step for each chain.
  static Regs run_passes(std::span<LeafWriter> leaves) {
    const LeafWriter& first = leaves[0];
    const std::vector<LeafProgram::Pass>& passes = first.context_.program.passes;
    const Reg groups = first.full_steps_ / first.loop_.chains;
    std::vector<Regs> carried(leaves.size());
    for (const LeafProgram::Pass& pass : passes) {
      // The last pass has the most arithmetic, which hides the time that prefetching takes.
      for (LeafWriter& leaf : leaves) leaf.prefetches_ = &pass == &passes.back();
      const Regs identity = first.out_.constants(pass.monoid.identity, first.form_.width);
      const int64_t size = std::ssize(identity) * (groups.known == 0 ? 1 : first.loop_.chains);
      Regs chains;
      while (std::ssize(chains) < size * std::ssize(leaves)) chains = concat(chains, identity);
      chains = first.out_.repeat(groups, chains, [&](const Reg& group, const Regs& before) {
        const Reg step = group * first.loop_.chains;
        Regs after;
        for (int64_t i = 0; i < std::ssize(leaves); ++i)
          after = concat(after, leaves[i].fold_group(pass, carried[i], slice(before, i * size, size), step));
        return after;
      });
      for (int64_t i = 0; i < std::ssize(leaves); ++i)
        carried[i] = leaves[i].end_pass(pass, carried[i], slice(chains, i * size, size), groups * first.loop_.chains);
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

  Regs load_sources(const StepNumber& step, const LaneCount& lanes) const {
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
    const bool are_independent = std::ranges::all_of(pass.needs_chains, std::identity());
    if (loop_.pairs_chains && are_independent && !pass.step.uses(Op::Load))
      return fold_pairs(pass, carried, chains, first);
    for (int64_t chain = 0; chain < loop_.chains; ++chain) {
      const auto place = [&](int64_t scalar) { return pass.needs_chains[scalar] ? chain * size + scalar : scalar; };
      Regs state;
      for (int64_t scalar = 0; scalar < size; ++scalar) state.push_back(chains[place(scalar)]);
      state = fold_step(pass, carried, state, {first, chain}, columns_);
      for (int64_t scalar = 0; scalar < size; ++scalar) chains[place(scalar)] = state[scalar];
    }
    return chains;
  }

  /// The same, with two chains in the halves of each vector.
  Regs fold_pairs(const LeafProgram::Pass& pass, const Regs& carried, Regs chains, const Reg& first) const {
    const int64_t size = std::ssize(pass.monoid.identity);
    const int64_t width = form_.width;
    for (int64_t chain = 0; chain < loop_.chains; chain += 2) {
      Regs both = step_arguments(pass, carried, slice(chains, chain * size, size), {first, chain}, columns_);
      const Regs next =
          step_arguments(pass, carried, slice(chains, (chain + 1) * size, size), {first, chain + 1}, columns_);
      for (size_t i = 0; i < both.size(); ++i)
        both[i] = emit_joined({out_.splat(both[i], width), out_.splat(next[i], width)});
      const Regs states = emit_call(out_, target_, pass.step, both, 2 * width);
      for (int64_t i = 0; i < 2 * size; ++i)
        chains[chain * size + i] =
            out_.shuffle(states[i % size], states[i % size], progression(width, i / size * width));
    }
    return chains;
  }

  /// Merges the chains, folds in the steps from `grouped` on, and gives what the next pass needs.
  Regs end_pass(const LeafProgram::Pass& pass, const Regs& carried, Regs chains, const Reg& grouped) const {
    // The other chains' copies of an unchained scalar are still the identity. As constants they need no register.
    const Regs identity = out_.constants(pass.monoid.identity, form_.width);
    for (size_t i = identity.size(); i < chains.size(); ++i) {
      if (!pass.needs_chains[i % identity.size()]) chains[i] = identity[i % identity.size()];
    }
    // Merging the first two chains and putting the result last builds the tree level by level.
    for (const int64_t size = std::ssize(pass.monoid.identity); std::ssize(chains) > size;)
      chains = concat(slice(chains, 2 * size, std::ssize(chains) - 2 * size),
                      call(pass.monoid.combine, slice(chains, 0, 2 * size)));
    Regs state = out_.repeat(
        loop_.chains == 1 ? out_.integer(0) : full_steps_ - grouped, chains,
        [&](const Reg& i, const Regs& before) { return fold_step(pass, carried, before, {grouped + i}, columns_); });
    if (last_step_lanes_) state = fold_partial_step(pass, carried, state, *last_step_lanes_);
    return call(pass.finish, concat(place_, carried, state));
  }

  /// Lanes past the end of the run keep their state: they load zeros, and the body's result on a zero need not be the
  /// identity.
  Regs fold_partial_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state,
                         const Reg& lanes) const {
    const auto fold = [&] {
      return emit_first_lanes(lanes, fold_step(pass, carried, state, {full_steps_}, lanes), state);
    };
    return out_.choose(out_.integer(0) < lanes, fold, [&] { return state; });
  }

  Regs fold_step(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state, const StepNumber& step,
                 const LaneCount& lanes) const {
    return call(pass.step, step_arguments(pass, carried, state, step, lanes));
  }

  Regs step_arguments(const LeafProgram::Pass& pass, const Regs& carried, const Regs& state, const StepNumber& step,
                      const LaneCount& lanes) const {
    const Regs sources = buffer_ ? buffer_->load(step.number() * form_.width) : load_sources(step, lanes);
    const StateMemory& tags = context_.tags[&pass - context_.program.passes.data()];
    return concat(sources, tags.with_width(1).load(step.number()), carried, state);
  }

  IrWriter& out_;
  const LeafContext& context_;
  const Target& target_;
  const FoldForm& form_;
  const LeafLoop& loop_;
  Reg full_steps_;
  LaneCount columns_;
  LaneCount last_step_lanes_;
  Regs place_;
  std::vector<LeafReader> readers_;
  std::optional<StateMemory> buffer_;
  bool prefetches_ = false;
};

/// Computes the tags of all steps in advance. Loading one takes no time in the vector units, as broadcasting it from
/// the loop's counter would.
StateMemory tag_table(IrWriter& out, const Target& target, const Function& tags, int64_t leaf_steps) {
  constexpr int64_t kWidth = 16;
  const int64_t count = leaf_steps / kWidth + 1;
  StateMemory table = StateMemory::on_stack(out, tags.result_dtypes(), count * kWidth, kWidth);
  if (tags.results.empty()) return table;
  out.for_each(rolled(out.integer(count)), [&](const Reg& index) {
    const Reg steps =
        out.sequence(DType::Int32, progression(kWidth)) + emit_conversion("trunc", index * kWidth, DType::Int32);
    table.store(index * kWidth, emit_call(out, target, tags, {steps}, kWidth));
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

/// How many of a loop's steps are sure to be whole. The last step along the run or the columns may be shorter.
Reg whole_steps(const Reg& count, const Regs& step) {
  return count + max(step[Cursor::RunLeft] + step[Cursor::ColumnsLeft], count.writer->integer(-1));
}

/// Cuts one of the two loops into equal stretches, one for each stream, and folds those. Gives the iterations left
/// over.
Nest fold_streams(const LeafContext& context, const LeafLoop& loop, const StateMemory& states, const Nest& nest) {
  IrWriter& out = *nest.outer.writer;
  const int64_t streams = loop.streams;
  const Reg zero = out.integer(0);
  const Reg outer = whole_steps(nest.outer, context.steps.outer) / streams;
  const Reg cuts_outer = zero < outer;
  const Reg inner = emit_select(cuts_outer, zero, whole_steps(nest.inner, context.steps.inner) / streams);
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
      // The streams' leaves are all as long as the first's. Saying so lets them share their loop.
      cursor[Cursor::RunLeft] = first[Cursor::RunLeft];
      leaves.emplace_back(context, loop, cursor);
      entries.push_back(cursor[Cursor::Entry]);
    }
    const Regs folded = LeafWriter::run(leaves);
    const int64_t size = std::ssize(folded) / streams;
    for (int64_t i = 0; i < streams; ++i) states.store(entries[i], slice(folded, i * size, size));
  });
  return {skipped(nest.start, streams), nest.outer - outer * streams, nest.inner - inner * streams};
}

void fold_nest(const LeafContext& context, const LeafLoop& loop, const StateMemory& states, const Nest& nest) {
  walk(loop.streams > 1 ? fold_streams(context, loop, states, nest) : nest, context.steps, [&](const Regs& cursor) {
    LeafWriter leaves(context, loop, cursor);
    states.store(cursor[Cursor::Entry], LeafWriter::run({&leaves, 1}));
  });
}

}  // namespace

void emit_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program,
                 const FoldForm& form) {
  const auto define = [&](const std::function<void(const LeafContext&, const StateMemory&, const Nest&)>& write_loops) {
    out.function("leaves", 7, [&](const Regs& arguments) {
      const int64_t operands = std::ssize(stage.operands);
      const StateMemory states(program.monoid.dtypes(), arguments[0], arguments[1], form.width);
      const Regs start = emit_cursor_load(arguments[2], operands);
      LeafContext context{
          target, stage, form, program, {target, stage.elements, start}, StepRegs::load(arguments[3], operands), {}};
      for (const LeafProgram::Pass& pass : program.passes)
        context.tags.push_back(tag_table(out, target, pass.tags, form.leaf_steps));
      write_loops(context, states, {start, arguments[4], arguments[5]});
      return out.integer(0);
    });
  };
  form.loop.visit(
      [&](const OneOf<FoldAlong, FoldPacked, FoldAcross> auto& own) {
        define([&](const LeafContext& context, const StateMemory& states, const Nest& nest) {
          fold_nest(context, own.leaf, states, nest);
        });
      },
      [&](const FoldRowwise& own) {
        define([&](const LeafContext& context, const StateMemory& states, const Nest& nest) {
          walk(nest, context.steps, [&](const Regs& cursor) {
            states.store(cursor[Cursor::Entry], emit_rowwise_leaves(context, own.chains, cursor));
          });
        });
      },
      [&](const FoldBlocked& own) { emit_blocked_leaves(out, target, stage, form, own); });
}

}  // namespace tilefold::cpu
