#pragma once

#include <memory>
#include <vector>

#include "backend/cuda/gpu.h"
#include "kernel/program.h"

namespace tilefold::cuda {

/// Copies on a GPU of a call's host arrays, with the same strides, alignment and overlap. It refers to its arguments.
class Mirror {
 public:
  Mirror(Gpu& gpu, const std::vector<Buffer>& arrays, void* const* host);

  const std::vector<void*>& addresses() const { return addresses_; }
  /// Writes the outputs' elements on the host, and nothing between them.
  void fetch_outputs() const;

 private:
  Gpu& gpu_;
  const std::vector<Buffer>& arrays_;
  void* const* host_;
  std::vector<void*> addresses_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace tilefold::cuda
