#include "backend/cuda/driver/driver.h"

#include <unistd.h>

#include <optional>

#include "backend/cuda/driver/vendor_library.h"
#include "runtime/process_lock.h"

namespace tilefold::cuda {
namespace {

/// The first driver whose kernels may have more than 4 KiB of parameters.
constexpr int kOldestDriver = 12'010;

struct LoadedDriver {
  std::optional<Driver> driver;
  pid_t process = 0;
};

Driver load_driver() {
  const VendorLibrary library("libcuda.so.1");
  if (!library.is_loaded()) {
    fail<DeviceError>(
        "NVIDIA's driver cannot be loaded ({}); without a GPU, the cuda-sim back end runs the same kernels",
        library.error());
  }
  Driver calls;
  TILEFOLD_DRIVER_CALLS(TILEFOLD_RESOLVE)
  calls.expect(calls.init(0), "start");
  int version = 0;
  calls.expect(calls.version(&version), "tell its version");
  calls.major = version / 1000;
  if (version < kOldestDriver)
    fail<DeviceError>("NVIDIA's driver is for CUDA {}.{}; 12.1 or later is needed", calls.major, version % 1000 / 10);
  calls.expect(calls.device_count(&calls.devices), "count the GPUs");
  return calls;
}

}  // namespace

const Driver& Driver::get() {
  const auto guard = lock(Shared::Driver);
  auto& loaded = process_wide<LoadedDriver>();
  if (!loaded.driver) loaded = {load_driver(), getpid()};
  if (loaded.process != getpid())
    throw DeviceError(
        "CUDA cannot be used in a child that was forked after its first use; start the child with 'spawn'");
  return *loaded.driver;
}

void Driver::expect(int status, std::string_view action) const {
  if (status == 0) return;
  const char* text = nullptr;
  if (error_text(status, &text) != 0 || text == nullptr) text = "an unknown error";
  if (status == kOutOfMemory) fail<MemoryError>("CUDA cannot {}: {}", action, text);
  fail<DeviceError>("CUDA cannot {}: {} (error {})", action, text, status);
}

}  // namespace tilefold::cuda
