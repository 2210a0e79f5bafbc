#pragma once

#include "backend/backend.h"
#include "support/hash.h"
#include "tilefold/options.h"

namespace tilefold {

struct CurrentSettings {
  Settings settings;
  Digest digest = {};  ///< Of every field of `settings`, so that a call need not hash them for its plan's key.
};

/// The calling thread's options, then the process's, then the environment's, in that order of precedence. The reference
/// is valid until this thread next calls into the library.
const CurrentSettings& current_settings();

/// Throws a ValueError that names the first option which is out of range.
void validate(const Options& options);

const Options& thread_options();
void replace_thread_options(const Options& options);
/// Returns `base`, with each field replaced that is set in `changes`.
Options overlaid(Options base, const Options& changes);

}  // namespace tilefold
