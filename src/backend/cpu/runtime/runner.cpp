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
  if (const auto transposition = transposition_of(problem)) return make_runner(*transposition, problem, surroundings);
  return std::visit([&](const auto& form) { return make_runner(form, problem, tiling, surroundings); },
                    choose_form(problem, tiling, host_target(), surroundings.reads_memory));
}

}  // namespace tilefold::cpu
