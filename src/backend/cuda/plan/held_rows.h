// Plans a kernel whose rows stay in registers (device/cuda/kit/rows.h).
//
// All its stages must visit the same rows, and each must find a value of an earlier stage at the element where that
// was computed, or once for the row. Softmax, the normalisations, their gradients and scans of rows are such kernels.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cuda/plan/kernel.h"

namespace tilefold {

/// The most elements of a row that any cluster of this platform holds.
int64_t max_held_elements(const Platform& platform);

/// The solver's model of such a kernel. Its one variable is the number of threads that share a row.
class HeldRows {
 public:
  /// Gives nothing if the kernel is of another kind, or its rows are too long. A fallback seldom runs, and must share
  /// rows as the usual form does, so it may fill twice the registers.
  static std::optional<HeldRows> of(const Kernel& kernel, const Platform& platform, std::optional<int64_t> block_length,
                                    bool is_fallback = false);

  GpuKernel plan(const Advice& advice) const;

  const solver::Variables& variables() const { return variables_; }
  bool fits(const solver::Point& threads) const;
  double cost(const solver::Point& threads) const;

 private:
  /// What a slot of registers holds, and from which stage to which.
  struct Value {
    DType dtype = DType::Bool;
    bool is_per_element = false;
    size_t first_stage = 0;
    size_t last_stage = 0;
  };

  explicit HeldRows(const Platform& platform) : platform_(platform) {}

  /// False if a stage reads a value somewhere else than where it was computed.
  bool assign_slots(const std::vector<std::vector<Operand>>& operands);
  void count_needs();
  GpuSchedule shared_schedule(int64_t threads) const;
  static GpuSchedule schedule_of(const GpuStage& stage, GpuSchedule schedule);
  GpuKernel describe(int64_t threads) const;

  const Platform& platform_;
  std::vector<GpuStage> stages_;
  std::vector<Value> values_;
  bool has_scans_ = false;
  int64_t element_bytes_ = 0;  ///< The most registers that one element takes at a time.
  int64_t element_cost_ = 0;
  double row_bytes_ = 0;  ///< Of global memory, for the rows of one team.
  solver::Variables variables_;
};

}  // namespace tilefold
