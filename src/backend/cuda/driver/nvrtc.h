#pragma once

#include <string>
#include <vector>

#include "backend/cuda/driver/driver_api.h"
#include "backend/cuda/gpu.h"

namespace tilefold::cuda {

class VendorLibrary;

/// NVIDIA's compiler for use at run time.
class Nvrtc {
 public:
  struct Output {
    std::string image;  ///< Machine code, or PTX for a card that is newer than the compiler.
    std::string log;    ///< Includes each kernel's registers and spills.
  };

  /// Loads the newest NVRTC that compiles for the architecture, which is 90 for sm_90, and whose code a driver of this
  /// major version can run. Throws a DeviceError.
  Nvrtc(int driver_major, int architecture);

  /// Sets the folders of Python packages to search for NVIDIA's wheel, before the system's libraries.
  static void search_packages(std::vector<std::string> folders);

  Output compile(const Unit& unit) const;
  /// Changes with anything that would change the image.
  std::string key_of(const Unit& unit) const;

 private:
  void bind(const VendorLibrary& library);
  std::vector<std::string> options() const;

  NvrtcCalls calls_;
  int architecture_;
  int major_ = 0;
  std::string version_;
  std::vector<int> architectures_;
};

}  // namespace tilefold::cuda
