#pragma once

namespace c10_npu {

struct NPUStream {
  void* stream() const;
};

NPUStream getCurrentNPUStream();

}  // namespace c10_npu
