#include "engine/settings.h"

#include <pthread.h>

#include <atomic>

#include "algebra/reducer.h"
#include "platform/host.h"
#include "runtime/per_thread.h"
#include "runtime/process_lock.h"
#include "support/archive.h"
#include "support/environment.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// Counts changes to the process's options, so that a thread can tell without a lock that its settings still hold.
constinit std::atomic<uint64_t> generation = 1;

struct ProcessState {
  Options options;
  std::optional<Platform> host;
};

struct ThreadState {
  Options options;
  CurrentSettings current;
  uint64_t generation = 0;
};

constinit std::atomic<bool> is_host_stale = false;

/// A forked child is often pinned to other cores than its parent, so it detects the host again.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  is_host_stale = true;
  ++generation;
});

void expect_count(std::string_view name, int64_t value, int64_t max) {
  if (value < 1 || value > max) fail<ValueError>("{} is {}; expected 1 to {}", name, value, max);
}

Settings resolve(const Options& local) {
  const auto guard = lock(Shared::Options);
  auto& process = process_wide<ProcessState>();
  if (is_host_stale.exchange(false) || !process.host) process.host = detect_host();
  const Options options = overlaid(process.options, local);

  Settings settings{.platform = options.platform.value_or(*process.host),
                    .leaf_steps = options.leaf_steps,
                    .block_length = options.block_length};
  settings.threads = options.threads ? *options.threads : default_threads(process.host->cores);
  settings.backend =
      options.backend ? *options.backend : backend_named(environment_variable("TILEFOLD_BACKEND").value_or("cpu"));
  if (settings.platform.name == "host") settings.platform.cores = settings.threads;
  return settings;
}

}  // namespace

void validate(const Options& options) {
  if (options.threads) expect_count("threads", *options.threads, kMaxCores);
  if (options.leaf_steps) expect_count("leaf_steps", *options.leaf_steps, kMaxLeafSteps);
  if (options.block_length && *options.block_length < 1)
    fail<ValueError>("block_length is {}; expected 1 or more", *options.block_length);
  if (options.platform) options.platform->validate();
}

Options overlaid(Options base, const Options& changes) {
  if (changes.threads) base.threads = changes.threads;
  if (changes.backend) base.backend = changes.backend;
  if (changes.platform) base.platform = changes.platform;
  if (changes.leaf_steps) base.leaf_steps = changes.leaf_steps;
  if (changes.block_length) base.block_length = changes.block_length;
  return base;
}

const CurrentSettings& current_settings() {
  auto& state = per_thread<ThreadState>();
  if (const uint64_t now = generation; state.generation != now) {
    state.current.settings = resolve(state.options);
    state.current.digest = digest_of_fields(state.current.settings);
    state.generation = now;
  }
  return state.current;
}

const Options& thread_options() { return per_thread<ThreadState>().options; }

void replace_thread_options(const Options& options) {
  auto& state = per_thread<ThreadState>();
  state.options = options;
  state.generation = 0;
}

void set_options(const Options& options) {
  validate(options);
  const auto guard = lock(Shared::Options);
  Options& current = process_wide<ProcessState>().options;
  current = overlaid(current, options);
  ++generation;
}

ScopedOptions::ScopedOptions(const Options& options) : previous_(thread_options()) {
  validate(options);
  replace_thread_options(overlaid(previous_, options));
}

ScopedOptions::~ScopedOptions() { replace_thread_options(previous_); }

}  // namespace tilefold
