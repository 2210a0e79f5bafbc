#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/shuffles.h"
#include "backend/cpu/codegen/ir/stretches.h"
#include "backend/cpu/codegen/ir/strip.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/module.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

/// Up to this cost it pays to combine twice, so that the dependency from one vector to the next has no shuffle in it.
constexpr int64_t kMaxRepeatedCombine = 4;

/// Which parts of a scan a function does. A split scan does the last three in turn.
enum class Phase : uint8_t { Whole, Prefixes, Carries, Results };

/// The fields of a ScanCall.
struct ScanCallRegs {
  Reg rows, columns, length, storing, carries, carry_capacity, workspace, workspace_capacity, workspace_entry;
};

/// What a loop over a run carries: a state, and then the bits of the checks that have failed.
Regs state_in(const Regs& carried) { return slice(carried, 0, std::ssize(carried) - 1); }

bool is_one_extreme(const Monoid& monoid) {
  return monoid.identity.size() == 1 && monoid.op >= Op::Max && monoid.op <= Op::MinNum;
}

class ScanWriter {
 public:
  ScanWriter(const Target& target, const Stage& stage, const ScanForm& form, const Regs& arguments)
      : out_(*arguments[0].writer),
        target_(target),
        stage_(stage),
        scan_(stage.scan()),
        scanner_(scan_.scanner),
        form_(form),
        lanes_(form.lanes_per_run()),
        carry_width_(form.has_run_per_lane() ? form.width : 1),
        start_(emit_cursor_load(arguments[0], std::ssize(stage.operands))),
        steps_(StepRegs::load(arguments[1], std::ssize(stage.operands))),
        call_(emit_struct_load<ScanCall, ScanCallRegs>(arguments[2])),
        elements_(target, stage.elements, start_),
        outputs_(target, stage.outputs, start_),
        carries_(scanner_.carry_dtypes(), call_.carries, call_.carry_capacity, carry_width_),
        workspace_(scanner_.monoid.dtypes(), call_.workspace, call_.workspace_capacity, form.width) {
    // LLVM turns a select on a constant mask into an extra shuffle. These masks depend on `length`, though they never
    // change, so it uses masked arithmetic.
    for (int64_t span = 1; span < lanes_ && target.min_masked_bytes == 1; span *= 2) {
      std::vector<int64_t> bits = progression(lanes_);
      for (int64_t& lane : bits) lane &= span;
      odd_spans_.push_back(emit_conversion("trunc", min(call_.length, out_.integer(0)), DType::Int8) <
                           out_.sequence(DType::Int8, bits));
    }
  }

  Reg write_start() const {
    const Function first_carry = stage_.elements.body.with_results(scan_.first_carry);
    return each_strip(false, [&](Strip& strip, const Reg& index, const Reg& failed) {
      const LaneCount lanes = form_.has_run_per_lane() ? strip.columns() : out_.integer(1);
      Regs carry = evaluate(first_carry, [&](int64_t operand) { return strip.load(operand, out_.integer(0), lanes); });
      if (!form_.has_run_per_lane()) carry = emit_lane_of(carry, out_.integer(0));
      carries_.store(index * carry_width_, carry);
      return failed;
    });
  }

  Reg write(Phase phase) {
    phase_ = phase;
    body_ = stage_.elements.body.with_results(scan_.elements);
    const bool has_fast_copy = phase != Phase::Carries && !rearranges();
    return each_strip(has_fast_copy, [&](Strip& strip, const Reg& index, const Reg& failed) {
      const Reg entry = call_.workspace_entry + index * intervals_in(call_.length) * interval_entries();
      const Regs after = scan_strip(strip, entry, concat(carries_.load(index * carry_width_), Regs{failed}));
      if (phase != Phase::Prefixes) carries_.store(index * carry_width_, state_in(after));
      return after.back();
    });
  }

 private:
  using StripBody = std::function<Reg(Strip& strip, const Reg& index, const Reg& failed)>;

  bool rearranges() const { return std::ranges::any_of(form_.access, &Access::is_rearranged); }
  int64_t interval() const { return lanes_ * form_.interval_steps; }
  Reg intervals_in(const Reg& length) const { return (length + (interval() - 1)) / interval(); }
  /// In the workspace: a vector for each step, and one for the last prefix.
  int64_t interval_entries() const { return (form_.interval_steps + 1) * form_.width; }

  /// With `has_fast_copy`, the body is written a second time for strips that lack no column.
  Reg each_strip(bool has_fast_copy, const StripBody& body) const {
    const Reg strips = (call_.columns + (carry_width_ - 1)) / carry_width_;
    return out_.repeat(call_.rows, {out_.integer(0)}, [&](const Reg& row, const Regs& so_far) {
      return out_.repeat(strips, so_far, [&](const Reg& index, const Regs& failed) {
        const Reg column = index * carry_width_;
        const Regs cursor = advanced(advanced(start_, steps_.outer, row), steps_.inner, column);
        const auto run = [&](const LaneCount& columns) {
          Strip strip(target_, stage_, {form_.access, form_.width, form_.has_run_per_lane()}, steps_,
                      {cursor.begin() + Cursor::Addresses, cursor.end()}, columns, call_.storing);
          return Regs{body(strip, row * strips + index, failed[0])};
        };
        if (carry_width_ == 1) return run({});
        const Reg left = emit_lane_count(call_.columns - column, carry_width_);
        const Reg is_whole = has_fast_copy ? out_.integer(carry_width_ - 1) < left : out_.integer(0);
        return out_.choose(is_whole, [&] { return run({}); }, [&] { return run(left); });
      });
    })[0];
  }

  Regs scan_strip(Strip& strip, const Reg& entry, const Regs& carried) const {
    const auto step_by_step = [&] { return scan_intervals(strip, entry, out_.integer(0), call_.length, carried); };
    return form_.loop.visit([&](const OneOf<ScanAlong, ScanStretches, ScanAcross> auto&) { return step_by_step(); },
                            [&](const ScanInPieces& own) {
                              // A strip that lacks columns is rare, so it has pieces only if its operands need them.
                              return strip.columns() && !rearranges() ? step_by_step()
                                                                      : scan_pieces(own, strip, entry, carried);
                            });
  }

  Regs scan_pieces(const ScanInPieces& loop, Strip& strip, const Reg& entry, const Regs& carried) const {
    const auto scan_piece = [&](const Reg& piece, const Regs& before) {
      return strip.in_piece(piece * loop.steps, loop.steps, [&](Strip& part) {
        return scan_intervals(part, entry, out_.integer(0), out_.integer(loop.steps), before);
      });
    };
    if (loop.is_whole_run) return scan_piece(out_.integer(0), carried);
    const Reg pieces = call_.length / loop.steps;
    return scan_intervals(strip, entry, pieces * loop.steps, call_.length, out_.repeat(pieces, carried, scan_piece));
  }

  Regs scan_intervals(Strip& strip, const Reg& entry, const Reg& begin, const Reg& end, const Regs& carried) const {
    return out_.repeat(intervals_in(end - begin), carried, [&](const Reg& index, const Regs& before) {
      const Reg first = begin + index * interval();
      const Reg length = interval() == 1 ? out_.integer(1) : min(end - first, out_.integer(interval()));
      const Reg own_entry = entry + index * interval_entries();
      const Reg total_entry = own_entry + form_.interval_steps * form_.width;
      Regs after = before;
      if (phase_ != Phase::Carries)
        after = form_.loop.is<ScanStretches>() ? scan_stretches(strip, own_entry, first, length, before)
                                               : scan_interval(strip, own_entry, first, length, before);
      if (phase_ == Phase::Prefixes) {
        workspace_.store(total_entry, state_in(after));
        return before;
      }
      Regs total = phase_ == Phase::Whole ? state_in(after) : workspace_.load(total_entry);
      if (!form_.has_run_per_lane()) total = emit_lane_of(total, out_.integer(0));
      return concat(emit_call(out_, target_, scanner_.advance, concat(state_in(before), total), carry_width_),
                    Regs{after.back()});
    });
  }

  /// Takes the carry, and gives the last prefix, in every lane if vectors lie along the run.
  Regs scan_interval(Strip& strip, const Reg& entry, const Reg& first, const Reg& length, const Regs& carried) const {
    Regs carry;
    for (const Reg& scalar : state_in(carried)) carry.push_back(out_.splat(scalar, form_.width));
    // A maximum or a minimum is not changed by taking its carry in twice. So its prefixes start from the carry, and
    // are the results already.
    const bool starts_at_carry =
        phase_ == Phase::Whole && is_one_extreme(scanner_.monoid) && scanner_.finish == scanner_.monoid.combine;
    const Regs origin = starts_at_carry ? carry : out_.constants(scanner_.monoid.identity, form_.width);

    const auto step = [&](const Reg& index, const Regs& before, const LaneCount& lanes) {
      const Reg position = first + index * lanes_;
      const auto load = [&](int64_t operand) { return strip.load(operand, position, lanes); };
      Prefixes prefixes{{}, state_in(before)};
      if (phase_ == Phase::Results) {
        prefixes.per_element = workspace_.load(entry + index * form_.width);
      } else {
        prefixes = prefixes_of(evaluate(body_, load), prefixes.last, lanes);
      }
      if (phase_ == Phase::Prefixes) {
        workspace_.store(entry + index * form_.width, prefixes.per_element);
        return concat(prefixes.last, Regs{before.back()});
      }
      const Regs results =
          starts_at_carry ? prefixes.per_element
                          : emit_call(out_, target_, scanner_.finish, concat(carry, prefixes.per_element), form_.width);
      const auto store = [&](int64_t operand, const Reg& value) { strip.store(operand, position, value, lanes); };
      return concat(prefixes.last, Regs{outputs_.run(form_.width, outputs_.sources(load, results), store, call_.storing,
                                                     lanes, before.back())});
    };
    const Reg whole = length / lanes_;
    Regs after = out_.repeat(whole, concat(origin, Regs{carried.back()}), [&](const Reg& index, const Regs& before) {
      strip.prefetch(phase_ == Phase::Results ? steps_.wrapped : steps_.near, first + index * lanes_);
      return step(index, before, strip.columns());
    });
    if (form_.has_run_per_lane()) return after;
    const Reg left = length - whole * lanes_;
    return out_.choose(out_.integer(0) < left, [&] { return step(whole, after, left); }, [&] { return after; });
  }

  /// The same for ScanStretches.
  Regs scan_stretches(Strip& strip, const Reg& entry, const Reg& first, const Reg& length, const Regs& carried) const {
    const Stretches stretches(target_, stage_, form_, strip, first, length, [&](int64_t operand) {
      return (phase_ != Phase::Results && stage_.elements.loads(operand)) ||
             (phase_ != Phase::Prefixes && stage_.outputs.loads(operand));
    });
    const Reg& steps = stretches.steps();
    const StateMemory prefixes = phase_ == Phase::Whole
                                     ? StateMemory::on_stack(out_, scanner_.monoid.dtypes(), interval(), lanes_)
                                     : workspace_.from(entry);
    const auto prefix_at = [&](const Reg& step) { return prefixes.load(step * lanes_); };
    const Regs identity = out_.constants(scanner_.monoid.identity, lanes_);
    if (phase_ != Phase::Results) {
      out_.repeat(steps, identity, [&](const Reg& step, const Regs& earlier) {
        strip.prefetch(steps_.near, first + step * lanes_);
        Regs own = combine(earlier, evaluate(body_, [&](int64_t operand) { return stretches.load(operand, step); }));
        prefixes.store(step * lanes_, own);
        return own;
      });
    }
    const Reg last_lane = ceil_quotient(length, steps) + -1;
    const Regs totals =
        scan_lanes(emit_first_lanes(last_lane, prefix_at(steps + -1), prefix_at(length - last_lane * steps + -1)));
    const Regs total = splat_all(emit_lane_of(totals, last_lane));
    if (phase_ == Phase::Prefixes) return concat(total, Regs{carried.back()});

    const Regs carry = splat_all(state_in(carried));
    Regs earlier;
    for (const Reg& scalar : totals) earlier.push_back(out_.shuffle(scalar, scalar, progression(lanes_, lanes_ - 1)));
    const Regs carries = emit_first_lanes(out_.integer(1), carry,
                                          emit_call(out_, target_, scanner_.advance, concat(carry, earlier), lanes_));
    const Regs failed = out_.repeat(steps, {carried.back()}, [&](const Reg& step, const Regs& so_far) {
      if (phase_ == Phase::Results) strip.prefetch(steps_.wrapped, first + step * lanes_);
      const Regs prefix = !scan_.is_exclusive ? prefix_at(step)
                                              : out_.choose(
                                                    out_.integer(0) < step, [&] { return prefix_at(step + -1); },
                                                    [&] { return Regs(identity); });
      const Regs results = emit_call(out_, target_, scanner_.finish, concat(carries, prefix), lanes_);
      const auto load = [&](int64_t operand) { return stretches.load(operand, step); };
      const auto store = [&](int64_t operand, const Reg& value) { stretches.store(operand, step, value); };
      const LaneCount lanes = stage_.outputs.checks.empty() ? LaneCount() : stretches.lanes_at(step);
      return Regs{outputs_.run(lanes_, outputs_.sources(load, results), store, call_.storing, lanes, so_far[0])};
    });
    out_.when(out_.integer(0) < call_.storing, [&] { stretches.flush(); });
    return concat(total, failed);
  }

  struct Prefixes {
    Regs per_element;  ///< What the results are made from.
    Regs last;
  };

  Prefixes prefixes_of(Regs elements, const Regs& earlier, const LaneCount& lanes) const {
    if (form_.has_run_per_lane()) {
      const Regs own = combine(earlier, elements);
      return {scan_.is_exclusive ? earlier : own, own};
    }
    const Regs within = scan_lanes(std::move(elements));
    const Regs own = combine(earlier, within);
    const Reg last = lanes.value_or(out_.integer(lanes_)) + -1;
    Prefixes prefixes{own, scanner_.monoid.combine.cost() <= kMaxRepeatedCombine
                               ? combine(earlier, splat_all(emit_lane_of(within, last)))
                               : splat_all(emit_lane_of(own, last))};
    for (size_t i = 0; scan_.is_exclusive && i < own.size(); ++i)
      prefixes.per_element[i] = out_.shuffle(earlier[i], own[i], progression(lanes_, lanes_ - 1));
    return prefixes;
  }

  /// Sklansky's network, as ScanOrder describes it. A maximum or a minimum needs no blend, since a lane of an even span
  /// can be combined with itself.
  Regs scan_lanes(Regs state) const {
    const bool is_extreme = is_one_extreme(scanner_.monoid);
    for (int64_t span = 1; span < lanes_; span *= 2) {
      std::vector<int64_t> sources = progression(lanes_);
      std::vector<int64_t> blend = progression(lanes_);
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        if ((lane & span) != 0 || !is_extreme) sources[lane] = (lane | (span - 1)) & ~span;
        if ((lane & span) != 0) blend[lane] += lanes_;
      }
      Regs earlier;
      for (const Reg& scalar : state) earlier.push_back(out_.shuffle(scalar, scalar, sources));
      const Regs merged = combine(earlier, state);
      if (is_extreme) state = merged;
      for (size_t i = 0; i < state.size() && !is_extreme; ++i) {
        state[i] = odd_spans_.empty() ? out_.shuffle(state[i], merged[i], blend)
                                      : emit_select(odd_spans_[ceil_log2(span)], merged[i], state[i]);
      }
    }
    return state;
  }

  Regs combine(const Regs& earlier, const Regs& later) const {
    return emit_call(out_, target_, scanner_.monoid.combine, concat(earlier, later), form_.width);
  }

  Regs splat_all(Regs scalars) const {
    for (Reg& scalar : scalars) scalar = out_.splat(scalar, form_.width);
    return scalars;
  }

  /// Runs a part of the body of the sweep over elements, and loads only the operands which that part reads.
  Regs evaluate(const Function& part, const SweepEmitter::Load& load) const {
    const std::vector<Source>& sources = stage_.elements.sources;
    const auto load_if_read = [&](int64_t operand) {
      const int64_t param = std::ranges::find(sources, Source{Source::Kind::Operand, operand}) - sources.begin();
      return part.reads(param) ? load(operand) : Reg();
    };
    return emit_call(out_, target_, part, elements_.sources(load_if_read), form_.width);
  }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const Scan& scan_;
  const Scanner& scanner_;
  const ScanForm& form_;
  int64_t lanes_;
  int64_t carry_width_;
  Regs start_;
  StepRegs steps_;
  ScanCallRegs call_;
  SweepEmitter elements_;
  SweepEmitter outputs_;
  StateMemory carries_;
  StateMemory workspace_;
  Regs odd_spans_;  ///< For each level of the network, if the processor has mask registers.
  Phase phase_ = Phase::Whole;
  Function body_;  ///< The part that gives the elements.
};

}  // namespace

void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const ScanForm& form) {
  const auto define = [&](std::string_view name, Phase phase) {
    out.function(name, 3,
                 [&](const Regs& arguments) { return ScanWriter(target, stage, form, arguments).write(phase); });
  };
  out.function("start_scan", 3,
               [&](const Regs& arguments) { return ScanWriter(target, stage, form, arguments).write_start(); });
  define("scan", form.is_split ? Phase::Results : Phase::Whole);
  if (!form.is_split) return;
  define("find_prefixes", Phase::Prefixes);
  define("advance_carries", Phase::Carries);
}

}  // namespace tilefold::cpu
