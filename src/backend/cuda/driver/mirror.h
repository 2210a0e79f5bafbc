#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/gpu.h"
#include "kernel/program.h"

namespace tilefold::cuda {

/// Holds copies of a call's host arrays on a GPU, with the same strides, alignment and overlap. It refers to its
/// arguments.
class Mirror {
 public:
  Mirror(Gpu& gpu, const std::vector<Buffer>& arrays, void* const* host);

  const std::vector<void*>& addresses() const { return addresses_; }
  /// Copies the outputs back to the host. The gaps between a strided output's elements are left alone.
  void fetch_outputs() const;

 private:
  Gpu& gpu_;
  const std::vector<Buffer>& arrays_;
  void* const* host_;
  std::vector<void*> addresses_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace tilefold::cuda
