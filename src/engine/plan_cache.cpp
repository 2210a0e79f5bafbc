#include "engine/plan_cache.h"

#include <array>
#include <cstring>

#include "backend/plan/advisor.h"
#include "backend/registry.h"
#include "engine/devices.h"
#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "runtime/disk_cache.h"
#include "runtime/scratch.h"
#include "runtime/shared_cache.h"
#include "tilefold/cache.h"

namespace tilefold {
namespace {

/// A graph of this size is planned in about a millisecond.
constexpr size_t kMaxQuickNodes = 128;

using Graphs = SharedCache<Graph, 512>;
using Plans = SharedCache<Plan, 2048>;

/// The bytes that identify a plan. Every call builds one, so it does not allocate.
class PlanKey {
 public:
  PlanKey(const Formula& formula, const CallArguments& arguments, const Device& device) {
    const std::string_view identity = formula.identity();
    add(std::array{static_cast<int32_t>(identity.size()), static_cast<int32_t>(arguments.outs.size()), device.ordinal});
    add(current_settings().digest);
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

  void add_spec(const Spec& spec) {
    // Unpacking stops the build if Spec gains a field.
    const auto& [dtype, byte_swapped, shape, stride_bytes] = spec;
    add(std::array{static_cast<uint8_t>(dtype), static_cast<uint8_t>(byte_swapped), static_cast<uint8_t>(shape.size()),
                   static_cast<uint8_t>(stride_bytes.size())});
    for (const int64_t extent : shape) add(extent);
    for (const int64_t stride : stride_bytes) add(stride);
  }

  SmallVector<char, 1024> bytes_;
};

}  // namespace

std::shared_ptr<const Plan> plan_for(const Formula& formula, const CallArguments& arguments, const Device& device) {
  return Plans::find_or(PlanKey(formula, arguments, device).bytes(), [&] {
    const Settings settings = settings_for(device);
    Advisor advisor;
    const std::shared_ptr<const Graph> graph = formula.graph();
    Plan plan;
    const auto make = [&] { plan = make_plan(*graph, arguments, settings, advisor); };
    // Most new shapes find their code compiled, so a back end that announces its own compilations is usually quick.
    const bool is_quick =
        implementation_of(settings.backend).traits().announces_slow_work && graph->nodes().size() <= kMaxQuickNodes;
    is_quick ? make() : run_slow_work(make);
    return std::make_shared<const Plan>(std::move(plan));
  });
}

std::shared_ptr<const Graph> cached_graph(std::string_view key, const std::function<Graph()>& make) {
  return Graphs::find_or(key, [&] { return std::make_shared<const Graph>(make()); });
}

CacheInfo cache_info() {
  const CodeCounts counts = code_counts();
  const TuningStore store = TuningStore::from_environment();
  const int64_t tunings = std::ssize(*store.load());
  return {counts.compilations, counts.disk_hits, Plans::size(), DiskCache::from_environment().directory(), tunings,
          store.path()};
}

void forget_plans() {
  Plans::clear();
  Graphs::clear();
}

void clear_tunings() {
  TuningStore::from_environment().clear();
  forget_plans();
}

void clear_cache() {
  forget_plans();
  clear_backend_caches();
  release_scratch();
  release_spare_memory();
}

}  // namespace tilefold
