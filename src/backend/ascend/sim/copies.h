#pragma once

#include <optional>

#include "backend/ascend/sim/global_memory.h"

namespace tilefold::ascend {

/// A core's two copy pipes.
class CopyEngine {
 public:
  CopyEngine(CoreId core, Pipes& pipes, LocalMemory& local, GlobalMemory& global, CoreCounters& counters)
      : core_(core), pipes_(pipes), local_(local), global_(global), counters_(counters) {}

  void transfer(const ascend_sim::Transfer& transfer);
  void set_loop_mode(bool is_load, const ascend_sim::LoopMode* mode);
  void check_settled() const;

 private:
  /// `limit` is the end of the buffer.
  void copy_rows(const ascend_sim::Transfer& transfer, int64_t local, uint8_t* global, int64_t limit, Tick tick);

  CoreId core_;
  Pipes& pipes_;
  LocalMemory& local_;
  GlobalMemory& global_;
  CoreCounters& counters_;
  std::optional<ascend_sim::LoopMode> load_loops_;
  std::optional<ascend_sim::LoopMode> store_loops_;
};

}  // namespace tilefold::ascend
