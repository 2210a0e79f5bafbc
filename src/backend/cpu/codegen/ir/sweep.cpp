#include "backend/cpu/codegen/ir/sweep.h"

#include "backend/cpu/codegen/ir/scalar.h"

namespace tilefold::cpu {

SweepEmitter::SweepEmitter(const Target& target, const Sweep& sweep, const Regs& cursor)
    : out_(*cursor[0].writer), target_(target), sweep_(sweep), scalars_(sweep.sources.size()) {
  for (size_t i = 0; i < scalars_.size(); ++i) {
    if (sweep.sources[i].kind != Source::Kind::Scalar) continue;
    const StateMemory memory({sweep.body.params[i]}, cursor[Cursor::Scalars] + sweep.sources[i].index * 8,
                             out_.integer(1), 1);
    scalars_[i] = memory.load(out_.integer(0))[0];
  }
}

Regs SweepEmitter::sources(const Load& load, const Regs& state) const {
  Regs arguments = scalars_;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [kind, index] = sweep_.sources[i];
    if (kind == Source::Kind::Operand) arguments[i] = load(index);
    if (kind == Source::Kind::State) arguments[i] = state[index];
  }
  return arguments;
}

Reg SweepEmitter::run(int64_t width, const Regs& sources, const std::function<void(int64_t, const Reg&)>& store,
                      const Reg& storing, const LaneCount& lanes, Reg failed) const {
  const Regs values = emit_call(out_, target_, sweep_.body, sources, width);
  const auto store_all = [&] {
    for (const Store& entry : sweep_.stores) store(entry.operand, values[entry.value]);
    return Regs();
  };
  // Only a stage that may fail ever has a dry run.
  out_.choose(sweep_.checks.empty() ? out_.integer(1) : out_.integer(0) < storing, store_all, [] { return Regs(); });

  const Reg never = out_.splat(out_.constant({DType::Bool, 0}), width);
  const Reg exists = emit_lane_mask(lanes.value_or(out_.integer(width)), width, 1);
  for (size_t i = 0; i < sweep_.checks.size(); ++i) {
    const Reg fails = emit_any(emit_select(values[sweep_.checks[i].value], never, exists));
    failed = emit_select(fails, out_.emit(DType::Int64, 1, "or {}, {}", failed.typed(), uint64_t{1} << i), failed);
  }
  return failed;
}

}  // namespace tilefold::cpu
