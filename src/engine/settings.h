#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/options.h"

namespace tilefold {

/// The options in force, with nothing left open.
struct Settings {
  int64_t threads = 1;
  Backend backend = Backend::Cpu;
  Platform platform;
  std::optional<int64_t> leaf_steps;
  std::optional<int64_t> block_length;
  int32_t gpu = 0;  ///< The ordinal, for the cuda back end.
};

/// The calling thread's options over the process's over the environment's. The reference is good until this thread
/// next calls.
const Settings& current_settings();

/// What a call is planned for: any platform's numbers as a CPU's, or a device: by default the card, h100 or ascend950.
Platform platform_to_run_on(const Settings& settings);

/// Throws a ValueError that names the first option which is out of range.
void validate(const Options& options);

const Options& thread_options();
void replace_thread_options(const Options& options);
/// `base`, with every field that `changes` has replaced.
Options overlaid(Options base, const Options& changes);

}  // namespace tilefold
