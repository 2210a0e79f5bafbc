#include "backend/ascend/sim/device.h"

#include <memory>

#include "runtime/caller.h"
#include "runtime/fiber.h"
#include "runtime/float_mode.h"

namespace tilefold::ascend {
namespace {

constexpr int64_t kMaxBlocks = 65535;
/// Strides and loop counters in the Unified Buffer have too few bits for more.
constexpr int64_t kMaxLocalBytes = int64_t{1} << 20;

}  // namespace

void check_has_registers(const Platform& platform) {
  if (platform.name == "ascend910b") throw ValueError("ascend910b has no vector registers; RegBase needs ascend950");
  if (platform.is_cpu || platform.vector_bytes != kVectorBytes || platform.block_bytes != kBlockBytes ||
      platform.local_bytes > kMaxLocalBytes) {
    fail<ValueError>(
        "platform '{}' is not like ascend950: expected a device with vector_bytes {}, block_bytes {} and "
        "local_bytes of at most {}",
        platform.name, kVectorBytes, kBlockBytes, kMaxLocalBytes);
  }
}

Device::Device(Platform platform) : platform_(std::move(platform)) { check_has_registers(platform_); }

ascend_sim::PlatformFacts Device::platform() const {
  return {static_cast<uint32_t>(platform_.cores), static_cast<uint64_t>(platform_.local_bytes),
          static_cast<uint32_t>(platform_.cache_line_bytes)};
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
    LaunchReport report{kind.name, std::vector<CoreCounters>(blocks)};
    run_blocks(kind, [&] { kernel(closure); }, report);
    launches_.push_back(std::move(report));
  } catch (const DeviceFault& fault) {
    fail<DeviceFault>("kernel {}: {}", kind.name, fault.what());
  }
}

void Device::run_blocks(ascend_sim::KernelKind kind, const std::function<void()>& kernel, LaunchReport& report) {
  const int64_t blocks = std::ssize(report.cores);
  std::vector<std::unique_ptr<Fiber>> fibers(blocks);
  const auto run_block = [&](int64_t index) {
    Core core(index, blocks, platform_.local_bytes, memory_, [&] {
      expect(!kind.is_vector_only, "SyncAll is in a __vector__ kernel; declare it __mix__(0, 1)");
      expect(!kind.lacks_batch_mode, "SyncAll is in a kernel without __schedmode__(1), and could deadlock");
      expect(blocks <= platform_.cores, "SyncAll would hang: there are {} blocks and {} cores", blocks,
             platform_.cores);
      Core* const own = std::exchange(running_, nullptr);
      fibers[index]->pause();
      running_ = own;
    });
    const std::unique_ptr<Core*, void (*)(Core**)> turn(&(running_ = &core), [](Core** slot) { *slot = nullptr; });
    try {
      kernel();
      report.cores[index] = core.finish();
    } catch (const DeviceFault& fault) {
      fail<DeviceFault>("core {}: {}", index, fault.what());
    }
  };

  for (int64_t index = 0; index < blocks; ++index)
    fibers[index] = std::make_unique<Fiber>([&, index] { run_block(index); });
  for (bool are_waiting = true; are_waiting;) {
    are_waiting = fibers[0]->resume();
    for (int64_t index = 1; index < blocks; ++index) {
      poll_caller();
      expect(fibers[index]->resume() == are_waiting, "core {} waits at a SyncAll that core {} never reaches",
             are_waiting ? 0 : index, are_waiting ? index : 0);
    }
    memory_.settle();
  }
}

}  // namespace tilefold::ascend
