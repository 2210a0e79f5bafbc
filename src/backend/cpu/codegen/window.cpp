#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/span.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/module.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kInterval = WindowOrder::kInterval;
constexpr int64_t kMaxCheapCombine = 4;

/// The fields of a WindowCall.
struct WindowCallRegs {
  Reg columns, run_length, window, lead, block_intervals, tail_length, batch_length, first, first_stored, end,
      has_far_tails, storing, states, intervals_done, next_slot;
};

/// Writes the WindowOrder as loops: over spans of a few intervals, within each over the strips, and then over its
/// intervals.
class WindowWriter {
 public:
  WindowWriter(const Target& target, const Stage& stage, const WindowForm& form, const Regs& arguments)
      : out_(*arguments[0].writer),
        target_(target),
        stage_(stage),
        form_(form),
        scanner_(stage.scan().scanner),
        backward_(mirrored(scanner_)),
        body_(stage.elements.body.with_results(stage.scan().elements)),
        start_(emit_cursor_load(arguments[0], std::ssize(stage.operands))),
        steps_(StepRegs::load(arguments[1], std::ssize(stage.operands))),
        call_(emit_struct_load<WindowCall, WindowCallRegs>(arguments[2])),
        strips_((call_.columns + (form.width - 1)) / form.width),
        elements_(target, stage.elements, start_),
        outputs_(target, stage.outputs, start_),
        carry_bytes_(total_bytes(scanner_.carry_dtypes()) * form.width),
        state_bytes_(total_bytes(scanner_.monoid.dtypes()) * form.width),
        suffixes_(out_.stack_buffer(2 * kInterval * state_bytes_)) {}

  Reg write() const {
    const Reg intervals = (call_.end - call_.first + (kInterval - 1)) / kInterval;
    const int64_t per_span = form_.span_intervals;
    const Reg spans = (intervals - call_.intervals_done + (per_span - 1)) / per_span;
    return out_.repeat(spans, {call_.next_slot, zero()}, [&](const Reg& span, const Regs& carried) {
      const Reg first = call_.intervals_done + span * per_span;
      const Reg count = per_span == 1 ? out_.integer(1) : min(intervals - first, out_.integer(per_span));
      return out_.repeat(strips_, carried, [&](const Reg& strip, const Regs& so_far) {
        return write_span(strip, first, count, {carried[0], so_far[1]});
      });
    })[1];
  }

 private:
  struct Interval {
    Reg first;
    Reg slot;  ///< Its index in its block.
    Reg is_in_first_block;
  };

  /// What one strip reads and writes for a few intervals.
  struct Spans {
    Span heads;
    Span tails;
    Span results;
  };

  /// Takes and gives the next interval's slot, and the bits of the checks.
  Regs write_span(const Reg& strip, const Reg& first_interval, const Reg& intervals, const Regs& carried) const {
    const Reg column = strip * form_.width;
    const Regs cursor = advanced(start_, steps_.lane, column);
    const Reg count = emit_lane_count(call_.columns - column, form_.width);
    const WindowLanes lanes{target_, stage_, form_, steps_, cursor, count, call_.run_length, strip, strips_};
    const Reg first = call_.first + first_interval * kInterval;
    const Reg end = min(first + intervals * kInterval, call_.end);
    const Reg tails_first = first - call_.window + 1;
    const Reg tails_end = emit_select(call_.window < out_.integer(kInterval), first,
                                      tails_first + (intervals + -1) * kInterval + call_.tail_length);
    const Span heads(lanes, stage_.elements, first, end);
    const Spans spans{heads,
                      heads.earlier(tails_first, emit_select(call_.first_stored < end, tails_end, tails_first)),
                      {lanes, stage_.outputs, max(first, call_.first_stored) - call_.lead, end - call_.lead}};
    const Reg memory = call_.states + strip * (call_.block_intervals * state_bytes_ + carry_bytes_);
    Regs after = out_.repeat(intervals, carried, [&](const Reg& index, const Regs& before) {
      const Interval interval{first + index * kInterval, before[0], first_interval + index < call_.block_intervals};
      const Reg next = interval.slot + 1;
      return Regs{emit_select(next < call_.block_intervals, next, zero()),
                  write_interval(spans, interval, memory, before[1])};
    });
    spans.results.flush(call_.storing);
    return after;
  }

  Reg write_interval(const Spans& spans, const Interval& interval, const Reg& memory, const Reg& failed) const {
    when(zero() < call_.has_far_tails, [&] { spans.tails.prefetch(interval.first - call_.window + kInterval); });
    spans.heads.prefetch(interval.first);
    spans.results.prefetch(interval.first - call_.lead);

    const Reg has_middle = zero() < call_.block_intervals;
    const Regs middle =
        out_.choose(has_middle, [&] { return open_interval(interval, memory); }, [&] { return identity(); });
    const auto batches = [&](const Spans& own) {
      return write_batches(own, interval.first, min(interval.first + kInterval, call_.end), middle, failed);
    };
    const Regs after = out_.choose(
        is_worth_unmasking() ? out_.integer(form_.width - 1) < spans.heads.lanes().value_or(zero()) : zero(),
        [&] {
          return batches({spans.heads.without_masks(), spans.tails.without_masks(), spans.results.without_masks()});
        },
        [&] { return batches(spans); });
    when(has_middle, [&] {
      const Regs total = slice(after, 0, std::ssize(middle));
      carry(memory).store(zero(), call(scanner_.advance, carry(memory).load(zero()), total));
      slot(memory, interval.slot).store(zero(), total);
    });
    return after.back();
  }

  /// Whether masks are slow, and a large part of a step. The loops are then written a second time for whole strips.
  bool is_worth_unmasking() const {
    return form_.width > 1 && target_.min_masked_bytes > 1 && form_.span_intervals == 1 &&
           scanner_.monoid.combine.cost() <= kMaxCheapCombine;
  }

  /// Gives the middle's total. At the start of a block, it first turns the previous block's totals into their suffixes.
  Regs open_interval(const Interval& interval, const Reg& memory) const {
    when(interval.slot < out_.integer(1), [&] {
      const Reg count = emit_select(interval.is_in_first_block, zero(), call_.block_intervals);
      out_.repeat(count, constants(scanner_.fresh), [&](const Reg& index, const Regs& before) {
        const StateMemory own = slot(memory, count - index + -1);
        Regs after = call(backward_.advance, before, own.load(zero()));
        own.store(zero(), call(scanner_.finish, after, identity()));
        return after;
      });
      carry(memory).store(zero(), constants(scanner_.fresh));
    });
    const Regs suffix = out_.choose(
        interval.is_in_first_block, [&] { return identity(); },
        [&] { return slot(memory, interval.slot).load(zero()); });
    return call(scanner_.finish, call(backward_.advance, carry(memory).load(zero()), suffix), identity());
  }

  /// Gives the last prefix, and then the bits of the checks.
  Regs write_batches(const Spans& spans, const Reg& first, const Reg& end, const Regs& middle,
                     const Reg& failed) const {
    const Reg batches = ceil_quotient(end - first, call_.batch_length);
    return out_.repeat(batches, concat(identity(), Regs{failed}), [&](const Reg& index, const Regs& before) {
      const Reg batch = first + index * call_.batch_length;
      const Reg length = min(call_.batch_length, end - batch);
      // The windows of the first steps may be another task's, or end before the run's first result.
      const Reg unstored = clamped(call_.first_stored - batch, length);
      const Regs prefix =
          out_.repeat(min(unstored, call_.run_length - batch), identity(), [&](const Reg& step, const Regs& so_far) {
            return extended(scanner_.monoid, so_far, spans.heads, batch + step);
          });
      when(unstored < length, [&] { write_suffixes(spans.tails, batch - call_.window + 1, middle); });
      return out_.repeat(
          length - unstored, concat(prefix, Regs{before.back()}),
          [&](const Reg& step, const Regs& so_far) { return write_window(spans, batch, unstored + step, so_far); });
    });
  }

  /// The steps whose positions lie outside the run repeat a suffix.
  void write_suffixes(const Span& tails, const Reg& first, const Regs& middle) const {
    const auto fill = [&](const Reg& begin, const Reg& end, const Regs& state) {
      out_.for_each(end - begin, [&](const Reg& index) { suffix(begin + index).store(zero(), state); });
    };
    const Reg end = clamped(call_.run_length - first, call_.tail_length);
    const Reg begin = clamped(zero() - first, end);
    fill(end, call_.tail_length + 1, middle);
    const Regs whole = out_.repeat(end - begin, middle, [&](const Reg& index, const Regs& later) {
      const Reg step = end + -1 - index;
      Regs own = extended(backward_.monoid, later, tails, first + step);
      suffix(step).store(zero(), own);
      return own;
    });
    fill(zero(), begin, whole);
  }

  Regs write_window(const Spans& spans, const Reg& batch, const Reg& step, const Regs& before) const {
    const Regs earlier = slice(before, 0, std::ssize(before) - 1);
    const Regs prefix = out_.choose(
        form_.is_centred ? batch + step < call_.run_length : out_.integer(1),
        [&] { return extended(scanner_.monoid, earlier, spans.heads, batch + step); }, [&] { return Regs(earlier); });
    const Reg position = batch + step - call_.lead;
    const Regs state = call(scanner_.monoid.combine, suffix(step).load(zero()), prefix);
    const auto load = [&](int64_t operand) { return spans.results.load(operand, position); };
    const auto store = [&](int64_t operand, const Reg& value) { spans.results.store(operand, position, value); };
    return concat(prefix, Regs{outputs_.run(form_.width, outputs_.sources(load, state), store, call_.storing,
                                            spans.results.lanes(), before.back())});
  }

  Regs extended(const Monoid& monoid, const Regs& state, const Span& span, const Reg& position) const {
    const auto load = [&](int64_t operand) { return span.load(operand, position); };
    return call(monoid.combine, state, emit_call(out_, target_, body_, elements_.sources(load), form_.width));
  }

  Reg clamped(const Reg& count, const Reg& most) const { return min(max(count, zero()), most); }

  StateMemory vector_at(const std::vector<DType>& dtypes, const Reg& address) const {
    return {dtypes, address, out_.integer(form_.width), form_.width};
  }
  StateMemory carry(const Reg& memory) const { return vector_at(scanner_.carry_dtypes(), memory); }
  StateMemory slot(const Reg& memory, const Reg& index) const {
    return vector_at(scanner_.monoid.dtypes(), memory + carry_bytes_ + index * state_bytes_);
  }
  StateMemory suffix(const Reg& step) const {
    return vector_at(scanner_.monoid.dtypes(), suffixes_ + step * state_bytes_);
  }

  Regs call(const Function& function, const Regs& a, const Regs& b) const {
    return emit_call(out_, target_, function, concat(a, b), form_.width);
  }
  Regs constants(const std::vector<Number>& numbers) const { return out_.constants(numbers, form_.width); }
  Regs identity() const { return constants(scanner_.monoid.identity); }
  Reg zero() const { return out_.integer(0); }
  void when(const Reg& condition, const std::function<void()>& body) const { out_.when(condition, body); }

  IrWriter& out_;
  const Target& target_;
  const Stage& stage_;
  const WindowForm& form_;
  const Scanner& scanner_;
  Scanner backward_;
  Function body_;
  Regs start_;
  StepRegs steps_;
  WindowCallRegs call_;
  Reg strips_;
  SweepEmitter elements_;
  SweepEmitter outputs_;
  int64_t carry_bytes_;  ///< Of one vector.
  int64_t state_bytes_;
  Reg suffixes_;
};

}  // namespace

void emit_functions(IrWriter& out, const Target& target, const Stage& stage, const WindowForm& form) {
  out.function("slide", 3, [&](const Regs& arguments) { return WindowWriter(target, stage, form, arguments).write(); });
}

}  // namespace tilefold::cpu
