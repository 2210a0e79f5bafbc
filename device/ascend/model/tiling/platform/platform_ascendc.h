// The queries of the platform, answered by the device model.

#pragma once

#include "ascend_sim/language.h"

namespace fe {
class PlatFormInfos;
}

namespace platform_ascendc {

enum class CoreMemType : uint8_t { UB };

class PlatformAscendC {
 public:
  explicit PlatformAscendC(fe::PlatFormInfos*) {}

  uint32_t GetCoreNumAiv() const { return facts_.cores; }
  void GetCoreMemSize(const CoreMemType&, uint64_t& bytes) const { bytes = facts_.local_bytes; }
  uint32_t GetVecRegLen() const { return facts_.register_bytes; }
  static uint32_t GetLibApiWorkSpaceSize() { return 16 << 20; }

 private:
  ascend_sim::PlatformFacts facts_ = ascend_sim::machine().platform();
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance() {
    static PlatformAscendC instance(nullptr);
    return &instance;
  }
};

}  // namespace platform_ascendc
