#include "backend/cpu/runtime/runner.h"

#include <algorithm>

namespace tilefold::cpu {

Cursor origin_of(const Stage& stage, const Frame& frame) {
  Cursor origin(std::ssize(stage.operands));
  origin[Cursor::Scalars] = reinterpret_cast<intptr_t>(frame.scalars);
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    origin[Cursor::Addresses + i] = frame.address_of(stage.operands[i]);
  return origin;
}

std::unique_ptr<Runner> plain_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings) {
  const CodeSource& source = *surroundings.code;
  if (const auto transposition = transposition_of(problem)) {
    const StageCode code =
        source.find(*problem.stage, choose_map_form(transposition->block, Tiling(), source.target()));
    return code ? make_runner(*transposition, code, problem, surroundings) : nullptr;
  }
  const auto with_tiling = [&](const Tiling& chosen) -> std::unique_ptr<Runner> {
    const LoopForm form = choose_form(problem, chosen, source.target(), surroundings.reads_memory);
    const StageCode code = source.find(*problem.stage, form);
    if (!code) return nullptr;
    return std::visit([&](const auto& own) { return make_runner(own, code, problem, chosen, surroundings); }, form);
  };
  if (std::unique_ptr<Runner> runner = source.specialises() ? with_tiling(tiling) : nullptr) return runner;
  Tiling general = tiling;
  general.may_specialise = false;
  return with_tiling(general);
}

}  // namespace tilefold::cpu
