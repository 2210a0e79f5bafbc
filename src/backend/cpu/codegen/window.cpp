#include "backend/cpu/codegen/ir/scalar.h"
#include "backend/cpu/codegen/ir/span.h"
#include "backend/cpu/codegen/ir/sweep.h"
#include "backend/cpu/codegen/module.h"
#include "support/sequence.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kInterval = WindowOrder::kInterval;

/// The fields of a WindowCall.
struct WindowCallRegs {
  Reg columns, run_length, window, lead, block_intervals, tail_length, batch_length, first, first_stored, end, storing,
      states, intervals_done, next_slot;
};

/// Writes the WindowOrder as loops: over intervals, and within each over the strips.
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
    return out_.repeat(
        intervals - call_.intervals_done, {call_.next_slot, zero()}, [&](const Reg& step, const Regs& carried) {
          const Reg index = call_.intervals_done + step;
          const Interval interval{call_.first + index * kInterval, carried[0], index < call_.block_intervals};
          const Regs failed = out_.repeat(strips_, {carried[1]}, [&](const Reg& strip, const Regs& so_far) {
            return Regs{write_interval(interval, strip, so_far[0])};
          });
          const Reg next = interval.slot + 1;
          return Regs{emit_select(next < call_.block_intervals, next, zero()), failed[0]};
        })[1];
  }

 private:
  struct Interval {
    Reg first;
    Reg slot;  ///< Its index in its block.
    Reg is_in_first_block;
  };

  /// What one strip reads and writes for one interval.
  struct Spans {
    Span tails;
    Span heads;
    Span results;
  };

  Reg write_interval(const Interval& interval, const Reg& strip, const Reg& failed) const {
    const Reg column = strip * form_.width;
    const WindowLanes lanes{
        target_,          stage_, form_,  steps_, advanced(start_, steps_.lane, column), call_.columns - column,
        call_.run_length, strip,  strips_};
    const Reg end = min(interval.first + kInterval, call_.end);
    const Reg is_stored = call_.first_stored < end;
    // Without a middle, the tails of later batches reach into the interval itself.
    const Reg tails_first = interval.first - call_.window + 1;
    const Reg tails_end = emit_select(call_.window < out_.integer(kInterval), end, tails_first + call_.tail_length);
    const Spans spans{{lanes, stage_.elements, tails_first, emit_select(is_stored, tails_end, tails_first)},
                      {lanes, stage_.elements, interval.first, end},
                      {lanes, stage_.outputs, max(interval.first, call_.first_stored) - call_.lead, end - call_.lead}};
    spans.tails.prefetch(tails_first + (kInterval - 1));
    spans.heads.prefetch(interval.first);
    spans.results.prefetch(interval.first - call_.lead);

    const Reg memory = call_.states + strip * (call_.block_intervals * state_bytes_ + carry_bytes_);
    const Reg has_middle = zero() < call_.block_intervals;
    const Regs middle =
        out_.choose(has_middle, [&] { return open_interval(interval, memory); }, [&] { return identity(); });
    const Regs after = write_batches(spans, interval.first, end, is_stored, middle, failed);
    spans.results.flush(call_.storing);
    when(has_middle, [&] {
      const Regs total = slice(after, 0, std::ssize(middle));
      carry(memory).store(zero(), call(scanner_.advance, carry(memory).load(zero()), total));
      slot(memory, interval.slot).store(zero(), total);
    });
    return after.back();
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
  Regs write_batches(const Spans& spans, const Reg& first, const Reg& end, const Reg& is_stored, const Regs& middle,
                     const Reg& failed) const {
    const Reg batches = ceil_quotient(end - first, call_.batch_length);
    return out_.repeat(batches, concat(identity(), Regs{failed}), [&](const Reg& index, const Regs& before) {
      const Reg batch = first + index * call_.batch_length;
      when(is_stored, [&] { write_suffixes(spans.tails, batch - call_.window + 1, middle); });
      return out_.repeat(min(call_.batch_length, end - batch), concat(identity(), Regs{before.back()}),
                         [&](const Reg& step, const Regs& so_far) { return write_window(spans, batch, step, so_far); });
    });
  }

  void write_suffixes(const Span& tails, const Reg& first, const Regs& middle) const {
    suffix(call_.tail_length).store(zero(), middle);
    out_.repeat(call_.tail_length, middle, [&](const Reg& index, const Regs& later) {
      const Reg step = call_.tail_length - index + -1;
      Regs own = extended(backward_.monoid, later, tails, first + step);
      suffix(step).store(zero(), own);
      return own;
    });
  }

  Regs write_window(const Spans& spans, const Reg& batch, const Reg& step, const Regs& before) const {
    const Regs prefix = extended(scanner_.monoid, slice(before, 0, std::ssize(before) - 1), spans.heads, batch + step);
    const Reg position = batch + step - call_.lead;
    const auto finish = [&] {
      const Regs state = call(scanner_.monoid.combine, suffix(step).load(zero()), prefix);
      const auto load = [&](int64_t operand) { return spans.results.load(operand, position); };
      const auto store = [&](int64_t operand, const Reg& value) { spans.results.store(operand, position, value); };
      return Regs{outputs_.run(form_.width, outputs_.sources(load, state), store, call_.storing, spans.results.lanes(),
                               before.back())};
    };
    return concat(prefix, out_.choose(spans.results.has(position), finish, [&] { return Regs{before.back()}; }));
  }

  Regs extended(const Monoid& monoid, const Regs& state, const Span& span, const Reg& position) const {
    const auto load = [&](int64_t operand) { return span.load(operand, position); };
    return out_.choose(
        span.has(position),
        [&] {
          return call(monoid.combine, state, emit_call(out_, target_, body_, elements_.sources(load), form_.width));
        },
        [&] { return state; });
  }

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
