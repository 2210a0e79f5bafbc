#pragma once

#include <string>
#include <vector>

#include "backend/cuda/driver/driver_api.h"
#include "backend/cuda/gpu.h"

namespace tilefold::cuda {

/// NVIDIA's compiler for use at run time.
class Nvrtc {
 public:
  struct Output {
    std::string image;  ///< Machine code, or PTX for a card that is newer than the compiler.
    std::string log;    ///< Includes each kernel's registers and spills.
  };

  /// Loads the newest NVRTC whose code a driver of this major version can run. Throws a DeviceError.
  explicit Nvrtc(int driver_major);

  /// Sets the folders of Python packages to search for NVIDIA's wheel, before the system's libraries.
  static void search_packages(std::vector<std::string> folders);

  /// `architecture` is 90 for sm_90.
  Output compile(const Unit& unit, int architecture) const;
  /// Changes with anything that would change the image.
  std::string key_of(const Unit& unit, int architecture) const;

 private:
  std::vector<std::string> options_for(int architecture) const;

  NvrtcCalls calls_;
  int major_ = 0;
  std::string version_;
  std::vector<int> architectures_;
};

}  // namespace tilefold::cuda
