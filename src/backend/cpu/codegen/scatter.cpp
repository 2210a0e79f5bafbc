#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/ir/strip.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/module.h"
#include "backend/plan/joined_folds.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// If the table is out of cache, the entry of the element this far ahead is prefetched.
constexpr int64_t kLabelsAhead = 48;
/// That takes computing the label twice.
constexpr int64_t kMaxPrefetchedLabelCost = 16;
constexpr int64_t kMaxScalarLabelCost = 4;
/// Labels that cost more are computed this many at a time.
constexpr int64_t kComputedLabels = 16;

/// The arguments of a function that takes a TableCall.
struct TableCallRegs {
  TableCallRegs(const Regs& arguments, const Stage& stage)
      : start(emit_cursor_load(arguments[0], std::ssize(stage.operands))),
        steps(StepRegs::load(arguments[1], std::ssize(stage.operands))) {
    const Regs fields = emit_integers_load(arguments[2], sizeof(TableCall) / sizeof(int64_t));
    for (size_t i = 0;
         Reg * field : {&strips, &columns, &length, &groups, &group_pitch, &strip_pitch, &storing, &table})
      *field = fields[i++];
  }

  Regs start;
  StepRegs steps;
  Reg strips, columns, length, groups, group_pitch, strip_pitch, storing, table;
};

class ScatterWriter {
 public:
  ScatterWriter(IrWriter& out, const Target& target, const Stage& stage, const ScatterForm& form)
      : out_(out),
        target_(target),
        stage_(stage),
        form_(form),
        monoid_(joined_monoid(stage.folds())),
        entry_bytes_(total_bytes(monoid_.dtypes()) * form.width) {
    const Function both = build_function(stage.elements.body.params, [&](const Values& sources) {
      Builder& builder = *sources[0].builder;
      return builder.call(labelled_element(stage), builder.call(stage.elements.body, sources));
    });
    element_ = both.with_results(progression(std::ssize(monoid_.identity)));
    label_ = both.with_results({std::ssize(monoid_.identity)});
  }

  Reg write_clear(const Reg& table, const Reg& entries) const {
    out_.for_each(entries, [&](const Reg& index) {
      entry(table + index * entry_bytes_).store(zero(), out_.constants(monoid_.identity, form_.width));
    });
    return zero();
  }

  Reg write_merge(const Reg& table, const Reg& other, const Reg& entries) const {
    out_.for_each(entries, [&](const Reg& index) {
      accumulate(table + index * entry_bytes_, entry(other + index * entry_bytes_).load(zero()));
    });
    return zero();
  }

  Reg write_scatter(const TableCallRegs& call) const {
    const SweepEmitter sweep(target_, stage_.elements, call.start);
    return form_.loop.visit([&](const ScatterAcross&) { return scatter_across(call, sweep); },
                            [&](const ScatterSingle& own) { return scatter_single(own, call, sweep); });
  }

  Reg write_finish(const TableCallRegs& call) const {
    const SweepEmitter sweep(target_, stage_.outputs, call.start);
    return out_.repeat(call.groups, {zero()}, [&](const Reg& group, const Regs& so_far) {
      return out_.repeat(call.strips, so_far, [&](const Reg& strip, const Regs& failed) {
        const Regs cursor = advanced(advanced(call.start, call.steps.outer, group), call.steps.inner, strip);
        const LaneCount lanes = lanes_of(call, strip);
        const auto memory = [&](int64_t operand) {
          return OperandMemory(target_, stage_.operands[operand], form_.output_access[operand],
                               call.steps.lane[Cursor::Addresses + operand], form_.width);
        };
        const auto load = [&](int64_t operand) {
          return memory(operand).load(cursor[Cursor::Addresses + operand], lanes);
        };
        const auto store = [&](int64_t operand, const Reg& value) {
          memory(operand).store(cursor[Cursor::Addresses + operand], value, lanes);
        };
        const Regs state = entry(call.table + group * call.group_pitch + strip * call.strip_pitch).load(zero());
        return Regs{sweep.run(form_.width, sweep.sources(load, state), store, call.storing, lanes, failed[0])};
      });
    })[0];
  }

 private:
  LaneCount lanes_of(const TableCallRegs& call, const Reg& strip) const {
    return form_.loop.is<ScatterSingle>() ? std::nullopt : LaneCount(call.columns - strip * form_.width);
  }

  Reg scatter_across(const TableCallRegs& call, const SweepEmitter& sweep) const {
    const Reg last_lanes = emit_lane_count(call.columns - call.columns / form_.width * form_.width, form_.width);
    const auto take = [&](const Regs& start, const Reg& times, int64_t steps, const Reg& largest) {
      return out_.repeat(times, concat(start, Regs{largest}), [&](const Reg&, const Regs& before) {
        const Regs cursor = slice(before, 0, std::ssize(start));
        const Reg own_largest = scatter_steps(call, sweep, cursor, steps, last_lanes, before.back());
        return concat(advanced(cursor, call.steps.run, out_.integer(steps)), Regs{own_largest});
      });
    };
    const Reg pieces = call.length / kPieceSteps;
    const Regs after = take(call.start, pieces, kPieceSteps, out_.integer(-1));
    return take(slice(after, 0, std::ssize(call.start)), call.length - pieces * kPieceSteps, 1, after.back()).back();
  }

  /// Takes a few steps in every strip, which all have the same labels. Gives the largest label so far.
  Reg scatter_steps(const TableCallRegs& call, const SweepEmitter& sweep, const Regs& start, int64_t steps,
                    const Reg& last_lanes, Reg largest) const {
    const auto strip_at = [&](const Regs& cursor, const LaneCount& lanes) {
      return Strip(target_, stage_, {form_.element_access, form_.width, true}, call.steps,
                   {cursor.begin() + Cursor::Addresses, cursor.end()}, lanes, call.storing);
    };
    Regs entries;
    for (int64_t step = 0; step < steps; ++step) {
      const Reg label = label_of(sweep.sources([&](int64_t operand) {
        const Reg& stride = call.steps.run[Cursor::Addresses + operand];
        return OperandMemory(target_, stage_.operands[operand], {0}, stride, 1)
            .load(start[Cursor::Addresses + operand] + stride * step, {});
      }));
      entries.push_back(entry_of(call, call.table, label));
      largest = max(largest, label);
    }
    const auto scatter = [&](const Regs& cursor, const Reg& offset, const LaneCount& lanes) {
      const auto each_step = [&](const Strip& strip) {
        for (int64_t step = 0; step < steps; ++step) {
          if (steps > 1) strip.prefetch(call.steps.near, out_.integer(step));
          const Regs sources = sweep.sources([&](int64_t i) { return strip.load(i, out_.integer(step), lanes); });
          accumulate(entries[step] + offset, emit_call(out_, target_, element_, sources, form_.width));
        }
        return Regs();
      };
      steps > 1 ? strip_at(cursor, lanes).in_piece(zero(), steps, each_step) : each_step(strip_at(cursor, lanes));
    };
    // A last strip that lacks columns has code of its own.
    const Reg whole = call.columns / form_.width;
    const Regs last = out_.repeat(whole, start, [&](const Reg& strip, const Regs& cursor) {
      scatter(cursor, strip * entry_bytes_, {});
      return advanced(cursor, call.steps.inner, out_.integer(1));
    });
    out_.when(whole < call.strips, [&] { scatter(last, whole * entry_bytes_, last_lanes); });
    return largest;
  }

  /// Each strip is one run. Its elements are still computed in vectors, where a test for NaN takes no branch.
  Reg scatter_single(const ScatterSingle& loop, const TableCallRegs& call, const SweepEmitter& sweep) const {
    const auto take = [&](const Reg& position, int64_t count, const Regs& carried) {
      const Regs start = advanced(call.start, call.steps.run, position);
      return out_.repeat(call.strips, carried, [&](const Reg& strip, Regs largest) {
        const Regs cursor = advanced(start, call.steps.inner, strip);
        const Reg table = call.table + strip * call.strip_pitch;
        const auto sources = [&](const Reg& step, int64_t width) {
          return sweep.sources([&](int64_t operand) {
            const Reg& stride = call.steps.run[Cursor::Addresses + operand];
            const OperandMemory piece(target_, stage_.operands[operand], form_.element_access[operand], stride, width);
            const OperandMemory single(target_, stage_.operands[operand], {0}, stride, 1);
            return (width > 1 ? piece : single)
                .load(cursor[Cursor::Addresses + operand] + piece.lane_stride() * step, {});
          });
        };
        const Regs elements = emit_call(out_, target_, element_, sources(zero(), count), count);
        if (count > 1 && has_computed_labels(loop)) {
          const Reg labels = emit_call(out_, target_, label_, sources(zero(), count), count)[0];
          accumulate_lanes(call, table, labels, elements);
          return Regs{max(largest[0], labels)};
        }
        const Reg ahead = min(call.length - position + -count, out_.integer(kLabelsAhead));
        for (int64_t step = 0; step < count; ++step) {
          if (loop.prefetches_table && label_.cost() <= kMaxPrefetchedLabelCost)
            emit_prefetch(entry_of(call, table, label_of(sources(ahead + step, 1))), entry_bytes_);
          const Reg label = label_of(sources(out_.integer(step), 1));
          accumulate(entry_of(call, table, label), count == 1 ? elements : emit_lane_of(elements, out_.integer(step)));
          largest[0] = max(largest[0], label);
        }
        return largest;
      });
    };
    const int64_t steps = has_computed_labels(loop) ? kComputedLabels : kPieceSteps;
    const Reg pieces = call.length / steps;
    const Reg none = out_.splat(out_.integer(-1), has_computed_labels(loop) ? steps : 1);
    Reg so_far = out_.repeat(
        pieces, {none}, [&](const Reg& index, const Regs& carried) { return take(index * steps, steps, carried); })[0];
    if (so_far.width > 1) {
      const std::string reduce = "llvm.vector.reduce.smax." + so_far.mangled_type();
      so_far = out_.emit(DType::Int64, 1, "{}", out_.call("i64", reduce, {so_far.typed()}));
    }
    return out_.repeat(call.length - pieces * steps, {so_far}, [&](const Reg& index, const Regs& carried) {
      return take(pieces * steps + index, 1, carried);
    })[0];
  }

  void accumulate_lanes(const TableCallRegs& call, const Reg& table, const Reg& labels, const Regs& elements) const {
    const Reg buffer = out_.stack_buffer(labels.width * bytes_of(DType::Int64));
    const StateMemory entries({DType::Int64}, buffer, out_.integer(labels.width), labels.width);
    entries.store(zero(), {entry_number(call, labels)});
    // Loading a lane is cheaper than extracting it. The barrier keeps LLVM from turning one into the other.
    out_.statement(R"(call void asm sideeffect "", "r,~{memory}"()" + buffer.typed() + ")");
    for (int64_t lane = 0; lane < labels.width; ++lane) {
      const Reg number = entries.with_width(1).load(out_.integer(lane))[0];
      accumulate(table + number * call.group_pitch, emit_lane_of(elements, out_.integer(lane)));
    }
  }

  /// A label that is only loaded is quicker to load again than to take out of a vector.
  bool has_computed_labels(const ScatterSingle& loop) const {
    return label_.cost() > (loop.prefetches_table ? kMaxPrefetchedLabelCost : kMaxScalarLabelCost);
  }

  Reg label_of(const Regs& sources) const { return emit_call(out_, target_, label_, sources, 1)[0]; }

  /// A label that is out of range leads to the extra entry after the last group.
  Reg entry_number(const TableCallRegs& call, const Reg& label) const {
    const Reg groups = out_.splat(call.groups, label.width);
    return emit_select(out_.emit(DType::Bool, label.width, "icmp ult {}, {}", label.typed(), groups.name), label,
                       groups);
  }
  Reg entry_of(const TableCallRegs& call, const Reg& table, const Reg& label) const {
    return table + entry_number(call, label) * call.group_pitch;
  }

  void accumulate(const Reg& address, const Regs& later) const {
    const StateMemory own = entry(address);
    own.store(zero(), emit_call(out_, target_, monoid_.combine, concat(own.load(zero()), later), form_.width));
  }

  StateMemory entry(const Reg& address) const {
    return {monoid_.dtypes(), address, out_.integer(form_.width), form_.width};
  }
  Reg zero() const { return out_.integer(0); }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const ScatterForm& form_;
  Monoid monoid_;
  int64_t entry_bytes_;
  Function element_;  ///< From the sweep's sources to the element's own state.
  Function label_;
};

}  // namespace

void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const ScatterForm& form) {
  const ScatterWriter writer(out, target, stage, form);
  out.function("clear_table", 2, [&](const Regs& x) { return writer.write_clear(x[0], x[1]); });
  out.function("merge_tables", 3, [&](const Regs& x) { return writer.write_merge(x[0], x[1], x[2]); });
  out.function("scatter", 3, [&](const Regs& x) { return writer.write_scatter({x, stage}); });
  out.function("finish_table", 3, [&](const Regs& x) { return writer.write_finish({x, stage}); });
}

}  // namespace tilefold::cpu
