#pragma once

#include "backend/ascend/sim/core.h"
#include "tilefold/platform.h"

namespace tilefold::ascend {

/// Throws a ValueError unless the platform has the vectors and blocks that Ascend kernels are written for.
void check_is_ascend(const Platform& platform);

/// The model of a whole Ascend chip.
class Device final : public ascend_sim::Machine {
 public:
  explicit Device(Platform platform);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() = default;

  GlobalMemory& memory() { return memory_; }
  const std::vector<LaunchReport>& launches() const { return launches_; }

  ascend_sim::PlatformFacts platform() const override;
  void* allocate(size_t bytes) override { return memory_.allocate(bytes); }
  void release(void* memory) override { memory_.release(memory); }
  void upload(void* device, const void* host, size_t bytes) override { memory_.upload(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override { memory_.download(host, device, bytes); }
  void launch(ascend_sim::KernelKind kind, int64_t blocks, void (*kernel)(const void*), const void* closure) override;
  ascend_sim::Core& core() override;

 private:
  Platform platform_;
  GlobalMemory memory_;
  Core* running_ = nullptr;
  std::vector<LaunchReport> launches_;
};

}  // namespace tilefold::ascend
