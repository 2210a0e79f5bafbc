#include "engine/plan_cache.h"

#include <cstring>

#include "backend/cpu/jit/code_cache.h"
#include "backend/cuda/cuda.h"
#include "backend/cuda/driver/card.h"
#include "engine/devices.h"
#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "runtime/scratch.h"
#include "support/bounded_cache.h"
#include "support/hash.h"
#include "support/text.h"
#include "tilefold/cache.h"

namespace tilefold {
namespace {

constexpr size_t kMaxGraphs = 512;
constexpr size_t kMaxPlans = 2048;
/// A graph of this size is planned in about a millisecond.
constexpr size_t kMaxQuickNodes = 128;

struct Caches {
  BoundedCache<Graph> graphs{kMaxGraphs};
  BoundedCache<Plan> plans{kMaxPlans};
};

/// The bytes that tell one plan from another, gathered without allocating.
class PlanKey {
 public:
  PlanKey(const Formula& formula, const CallArguments& arguments, const Settings& settings, const Device& device) {
    const std::string_view identity = formula.identity();
    const Platform& platform = settings.platform;
    add(std::array<int64_t, 7>{std::ssize(identity) | (arguments.outs.size() << 8) |
                                   (int64_t{device.ordinal + 1} << 32) | (platform.is_cpu ? int64_t{1} << 62 : 0),
                               settings.threads | (platform.cores << 16) |
                                   (static_cast<int64_t>(settings.backend) << 32) |
                                   (settings.leaf_steps.value_or(0) << 40),
                               platform.local_bytes, platform.block_bytes | (platform.cache_line_bytes << 32),
                               platform.vector_bytes, platform.min_core_bytes, settings.block_length.value_or(0)});
    if (settings.backend == Backend::AscendSim) add_device(platform_to_run_on(settings));
    std::memcpy(bytes_.grow_by(std::ssize(identity)), identity.data(), identity.size());
    for (const int64_t scalar : formula.pinned_scalars()) add(arguments.scalars[scalar].bits);
    for (const Spec* array : arguments.arrays) add_spec(*array);
    for (const Spec* out : arguments.outs) add_spec(*out);
  }

  std::string_view bytes() const { return {bytes_.data(), static_cast<size_t>(bytes_.size())}; }

 private:
  template <class T>
  void add(const T& value) {
    std::memcpy(bytes_.grow_by(sizeof(value)), &value, sizeof(value));
  }

  /// What no CPU's plan depends on.
  void add_device(const Platform& platform) {
    add(std::array{platform.cores, platform.tree_bytes, platform.max_bursts, platform.max_chain, platform.spare_buffers,
                   platform.sub_blocks});
    add(hash(platform.name + comma_separated(platform.vector_ops, std::identity()) + (platform.is_cpu ? "cpu" : "")));
  }

  void add_spec(const Spec& spec) {
    add(spec.rank() | (spec.stride_bytes.size() << 8) | (static_cast<int64_t>(spec.dtype) << 16) |
        (spec.byte_swapped ? 1 << 24 : 0));
    for (const int64_t extent : spec.shape) add(extent);
    for (const int64_t stride : spec.stride_bytes) add(stride);
  }

  SmallVector<char, 1024> bytes_;
};

/// `make` runs without the lock, since it may compile.
template <class T, class Make>
std::shared_ptr<const T> cached(BoundedCache<T> Caches::* cache, std::string_view key, const Make& make) {
  {
    const auto guard = lock(Shared::Plans);
    if (auto hit = (process_wide<Caches>().*cache).find(key)) return hit;
  }
  auto made = std::make_shared<const T>(make());
  const auto guard = lock(Shared::Plans);
  return (process_wide<Caches>().*cache).insert(key, std::move(made));
}

}  // namespace

std::shared_ptr<const Plan> plan_for(const Formula& formula, const CallArguments& arguments, const Device& device) {
  return cached(&Caches::plans, PlanKey(formula, arguments, current_settings(), device).bytes(), [&] {
    const Settings settings = settings_on(device, current_settings());
    Advisor advisor(platform_to_run_on(settings), settings);
    const std::shared_ptr<const Graph> graph = formula.graph();
    Plan plan;
    const auto make = [&] { plan = make_plan(*graph, arguments, settings, advisor); };
    // The CPU's back end reports its own compilations, which most new shapes do not need.
    settings.backend == Backend::Cpu && graph->nodes().size() <= kMaxQuickNodes ? make() : run_slow_work(make);
    return plan;
  });
}

std::shared_ptr<const Graph> cached_graph(std::string_view key, const std::function<Graph()>& make) {
  return cached(&Caches::graphs, key, make);
}

CacheInfo cache_info() {
  const CodeCounts counts = code_counts();
  const TuningStore store = TuningStore::from_environment();
  const int64_t tunings = std::ssize(*store.load());
  const auto guard = lock(Shared::Plans);
  return {counts.compilations,
          counts.disk_hits,
          process_wide<Caches>().plans.size(),
          DiskCache::from_environment().directory(),
          tunings,
          store.path()};
}

void forget_plans() {
  const auto guard = lock(Shared::Plans);
  process_wide<Caches>() = Caches();
}

void clear_tunings() {
  TuningStore::from_environment().clear();
  forget_plans();
}

void clear_cache() {
  forget_plans();
  cpu::forget_code();
  cuda::forget_code();
  release_scratch();
  release_spare_memory();
  cuda::Card::release_spare_memory();
}

}  // namespace tilefold
