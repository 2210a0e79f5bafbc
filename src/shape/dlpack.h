#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>

#include "tilefold/view.h"

namespace tilefold {

/// DLPack 1's `DLManagedTensorVersioned`, which older copies of dlpack.h lack.
struct VersionedTensor {
  static constexpr uint32_t kMajor = 1;
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major = kMajor;
  uint32_t minor = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor = {};
};

/// `Managed` is DLManagedTensor or VersionedTensor. It keeps `owner` alive until its deleter is called. The view's
/// strides must be whole elements.
template <class Managed = DLManagedTensor>
Managed* to_dlpack(const MutableView& view, std::shared_ptr<void> owner);

}  // namespace tilefold
