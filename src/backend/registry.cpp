#include "backend/registry.h"

#include <array>

#include "backend/ascend/backend.h"
#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/interp/interp.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr cpu::CpuBackend kCpuBackend;
constexpr cpu::CpuBackend kInterpBackend(interp::prepare);
constexpr cuda::CardBackend kCudaBackend;
constexpr cuda::ModelBackend kCudaSimBackend;
constexpr ascend::AscendBackend kAscendBackend;

struct Registration {
  Backend backend;
  std::string_view name;
  const BackendImpl* implementation;
};

constexpr std::array kRegistry = {
    Registration{Backend::Cpu, "cpu", &kCpuBackend},
    Registration{Backend::Interp, "interp", &kInterpBackend},
    Registration{Backend::Cuda, "cuda", &kCudaBackend},
    Registration{Backend::CudaSim, "cuda-sim", &kCudaSimBackend},
    Registration{Backend::AscendSim, "ascend-sim", &kAscendBackend},
};

}  // namespace

Backend backend_named(std::string_view name) {
  std::string expected;
  for (const Registration& row : kRegistry) {
    if (row.name == name) return row.backend;
    if (!expected.empty()) expected += &row == &kRegistry.back() ? " or " : ", ";
    expected += row.name;
  }
  fail<ValueError>("there is no back end '{}'; expected {}", name, expected);
}

const BackendImpl& implementation_of(Backend backend) {
  for (const Registration& row : kRegistry) {
    if (row.backend == backend) return *row.implementation;
  }
  unreachable();
}

std::optional<Backend> backend_for_device(const Device& device, Backend chosen) {
  if (!device.is_cuda()) return chosen;
  if (chosen == Backend::Cpu || chosen == Backend::Cuda) return Backend::Cuda;
  return std::nullopt;
}

std::optional<Backend> backend_for_platform(const Platform& platform, const Device& device) {
  if (platform.is_cpu) return device.is_cuda() ? std::nullopt : std::optional(Backend::Cpu);
  return platform.is_gpu ? Backend::Cuda : Backend::AscendSim;
}

const BackendImpl& emitter_for(std::string_view target) {
  if (target == "cpu") return kCpuBackend;
  if (target == "cuda") return kCudaBackend;
  if (target.starts_with("ascend")) return kAscendBackend;
  fail<ValueError>("there is no target '{}'; expected ascend910b, ascend950, cpu or cuda", target);
}

DeviceMemory& memory_of(const Device& device) { return kCudaBackend.memory(device.ordinal); }

void clear_backend_caches() {
  for (const Registration& row : kRegistry) row.implementation->clear_caches();
}

}  // namespace tilefold
