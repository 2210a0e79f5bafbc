#pragma once

#include <string_view>

#include "backend/cuda/driver/driver_api.h"

namespace tilefold::cuda {

/// CUDA's driver, initialised.
struct Driver : DriverCalls {
  /// Loads it on first use. Throws a DeviceError that says what is missing.
  static const Driver& get();

  /// Unless the status is success, throws a MemoryError or a DeviceError: "CUDA cannot <action>: <reason>".
  void expect(int status, std::string_view action) const;

  int major = 0;
  int devices = 0;
};

/// Makes a context current on the calling thread while it lives.
class CurrentContext {
 public:
  CurrentContext(const Driver& driver, Handle context) : driver_(driver) {
    driver.expect(driver.push_context(context), "enter the GPU's context");
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    Handle left = nullptr;
    driver_.pop_context(&left);
  }

 private:
  const Driver& driver_;
};

}  // namespace tilefold::cuda
