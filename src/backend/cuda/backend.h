// The CUDA back ends. Both plan a program as a Job and print the same kernels. They differ in the Gpu that runs them.

#pragma once

#include "backend/backend.h"
#include "backend/cuda/gpu.h"
#include "backend/cuda/limits.h"

namespace tilefold::cuda {

class CudaBackend : public BackendImpl {
 public:
  /// The GPU's own numbers, unless the `platform` option names something other than a CPU.
  Platform platform_for(const Settings& settings) const override;
  FusionLimits fusion_limits(const Platform& platform) const override { return fusion_limits_for(platform); }
  std::unique_ptr<BackendPlan> plan(const PlanRequest& request) const override;
  SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args) const override;
  void clear_caches() const override;

  /// Planning never asks for it, so `explain` works without a card.
  virtual Gpu& gpu(int32_t ordinal) const = 0;

 protected:
  constexpr explicit CudaBackend(bool is_simulated)
      : BackendImpl({.support = kCudaSupport,
                     .fusion_limits = kGpuFusionLimits,
                     .is_simulated = is_simulated,
                     .is_tunable = !is_simulated}) {}
  ~CudaBackend() = default;
};

/// Runs on a card, through the driver and NVRTC.
class CardBackend final : public CudaBackend {
 public:
  constexpr CardBackend() : CudaBackend(/*is_simulated=*/false) {}

  Gpu& gpu(int32_t ordinal) const override;
  DeviceMemory& memory(int32_t ordinal) const override { return gpu(ordinal); }
  void clear_caches() const override;
};

/// Runs on the checking model of a GPU.
class ModelBackend final : public CudaBackend {
 public:
  constexpr ModelBackend() : CudaBackend(/*is_simulated=*/true) {}

  Gpu& gpu(int32_t ordinal) const override;
};

}  // namespace tilefold::cuda
