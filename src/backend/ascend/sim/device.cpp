#include "backend/ascend/sim/device.h"

#include "backend/ascend/plan/device_model.h"
#include "runtime/float_mode.h"

namespace tilefold::ascend {
namespace {

constexpr int64_t kMaxBlocks = 65535;
/// Strides and loop counters in the Unified Buffer have too few bits for more.
constexpr int64_t kMaxLocalBytes = int64_t{1} << 20;

}  // namespace

void check_is_ascend(const Platform& platform) {
  if (platform.is_cpu || platform.vector_bytes != kVectorBytes || platform.block_bytes != kBlockBytes ||
      platform.local_bytes > kMaxLocalBytes) {
    fail<ValueError>(
        "platform '{}' is not like an Ascend: expected a device with vector_bytes {}, block_bytes {} and "
        "local_bytes of at most {}",
        platform.name, kVectorBytes, kBlockBytes, kMaxLocalBytes);
  }
}

Device::Device(Platform platform) : platform_(std::move(platform)) { check_is_ascend(platform_); }

ascend_sim::PlatformFacts Device::platform() const {
  return {static_cast<uint32_t>(platform_.cores),
          static_cast<uint64_t>(platform_.local_bytes - (platform_.has_registers ? 0 : kHiddenBytes)),
          static_cast<uint32_t>(platform_.cache_line_bytes), platform_.has_registers ? kVectorBytes : 0U};
}

ascend_sim::Core& Device::core() {
  expect(running_ != nullptr, "host code makes a call that only a kernel may");
  return *running_;
}

void Device::launch(ascend_sim::KernelKind kind, int64_t blocks, void (*kernel)(const void*), const void* closure) {
  const DefaultFloatMode float_mode;
  try {
    expect(running_ == nullptr, "a kernel launches another");
    expect(blocks >= 1 && blocks <= kMaxBlocks, "it is launched with {} blocks; expected 1 to {}", blocks, kMaxBlocks);
    Schedule schedule(kind, blocks, platform_.cores / (kind.is_mixed ? 2 : 1), memory_);
    const std::vector<CoreId> cores = schedule.cores();
    LaunchReport report{kind.name, std::vector<CoreCounters>(cores.size())};
    schedule.run([&](size_t i) {
      Core core(cores[i], platform_, memory_, schedule, running_);
      try {
        kernel(closure);
        report.cores[i] = core.finish();
      } catch (const DeviceFault& fault) {
        fail<DeviceFault>("{}: {}", cores[i].name(), fault.what());
      }
    });
    launches_.push_back(std::move(report));
  } catch (const DeviceFault& fault) {
    fail<DeviceFault>("kernel {}: {}", kind.name, fault.what());
  }
}

}  // namespace tilefold::ascend
