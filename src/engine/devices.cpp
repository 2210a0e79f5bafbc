#include "engine/devices.h"

#include <bit>
#include <set>

#include "backend/registry.h"
#include "engine/call.h"
#include "engine/plan_cache.h"
#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "transforms/lower.h"

namespace tilefold {
namespace {

std::string place_text(const Device& device) {
  return is_host(device) ? "the host" : fmt::format("GPU {}", device.ordinal);
}

template <class Visit>
void for_each_device(const CallArguments& arguments, const Visit& visit) {
  for (const View* array : arguments.arrays) visit(array->device);
  for (const MutableView* out : arguments.outs) visit(out->device);
}

/// The formula `y = x`, which makes a device copy an array with a kernel.
class CopyFormula final : public Formula {
 public:
  explicit CopyFormula(const Spec& source)
      : source_(source), identity_(fmt::format("copy of {} with rank {}", name_of(source.dtype), source.rank())) {}

  std::string_view identity() const override { return identity_; }
  std::span<const int64_t> pinned_scalars() const override { return {}; }
  std::shared_ptr<const Graph> graph() const override {
    return cached_graph(identity_, [&] {
      Trace trace("copy");
      const Tensors results = {trace.input("x", source_)};
      return lower(std::move(trace).finish(results));
    });
  }

 private:
  const Spec& source_;
  std::string identity_;
};

}  // namespace

Device device_of(const CallArguments& arguments) {
  const Device* first = nullptr;
  for_each_device(arguments, [&](const Device& device) {
    if (first == nullptr) first = &device;
    if (device.ordinal != first->ordinal) {
      fail<ValueError>("one array is on {} and another on {}; move them all to one place", place_text(*first),
                       place_text(device));
    }
  });
  return first != nullptr ? *first : Device();
}

Settings settings_for(const Device& device) {
  Settings settings = current_settings().settings;
  const std::optional<Backend> backend = backend_for_device(device, settings.backend);
  if (!backend) {
    fail<ValueError>("the arrays are on {}, and the back end that was chosen takes those on the host",
                     place_text(device));
  }
  settings.backend = *backend;
  if (!is_host(device)) settings.ordinal = device.ordinal;
  settings.platform = implementation_of(*backend).platform_for(settings);
  return settings;
}

std::shared_ptr<void> allocate_for(const Spec& dense, const Device& device, int64_t place) {
  const int64_t bytes = dense_bytes(dense);
  return is_host(device) ? allocate(bytes, place) : memory_of(device).allocate_on(device, bytes);
}

void copy_array(const View& from, const MutableView& to) {
  if (is_host(to.device)) return copy_elements(from, to);
  CallArguments arguments;
  arguments.arrays.push_back(&from);
  arguments.outs.push_back(&to);
  Call(CopyFormula(from), arguments).run(&to.data);
}

Array uploaded(const View& array, const Device& device) {
  if (array.size() == 0) return Array({nullptr, array, device});
  const auto [begin, end] = bounds_of(array);
  DeviceMemory& memory = memory_of(device);
  const std::shared_ptr<void> copy = memory.allocate_on(device, end - begin);
  memory.upload(copy.get(), std::bit_cast<void*>(begin), end - begin, device.stream);
  return Array({static_cast<std::byte*>(copy.get()) + (reinterpret_cast<intptr_t>(array.data) - begin), array, device},
               copy);
}

void order_streams(const CallArguments& arguments, const Device& device, Turn turn) {
  std::set<void*> others;
  for_each_device(arguments, [&](const Device& other) {
    if (other.stream != device.stream) others.insert(other.stream);
  });
  for (void* const other : others) {
    const DeviceMemory& memory = memory_of(device);
    turn == Turn::Before ? memory.order(other, device.stream) : memory.order(device.stream, other);
  }
}

}  // namespace tilefold
