#pragma once

#include "backend/backend.h"

namespace tilefold {

/// Runs one step with the temporaries that it makes. `buffers` are the frame's, `allocate(spec)` gives a temporary's
/// memory, and `owners` keep that until a step frees it.
template <class Owners, class Allocate>
void run_step(const LaunchStep& step, const Program& program, const Frame& frame, void** buffers, Owners& owners,
              const Allocate& allocate) {
  if (!step.made.empty()) owners.resize(program.buffers.size());
  for (const int64_t buffer : step.made)
    buffers[buffer] = (owners[buffer] = allocate(program.buffers[buffer].spec)).get();
  step.executable->run(frame);
  for (const int64_t buffer : step.freed) owners[buffer].reset();
}

}  // namespace tilefold
