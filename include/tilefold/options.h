#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tilefold/export.h"
#include "tilefold/platform.h"

namespace tilefold {

enum class Backend : uint8_t {
  Cpu,     ///< Vectorised, threaded code compiled for this machine.
  Interp,  ///< The scalar definition of the kernel IR: the same bits as Cpu, far more slowly.
  /// The Ascend C that `emit` writes, run on a checking model of the chip. Its order of accumulation is its own.
  AscendSim,
  /// NVIDIA's GPUs. Arrays on a GPU use it by default. Arrays on the host are copied to GPU 0 and back.
  Cuda,
  CudaSim,  ///< The same kernels, run on a checking model of a GPU.
};

/// "cpu", "interp", "cuda", "cuda-sim" or "ascend-sim".
TILEFOLD_API Backend backend_named(std::string_view name);

/// How calls run. A field left empty keeps the value it has.
struct Options {
  std::optional<int64_t> threads = {};
  std::optional<Backend> backend = {};
  /// The machine that tiles are sized for. It never changes a result's bits on a CPU.
  std::optional<Platform> platform = {};
  /// Shortens leaves so that tests reach deep trees with small inputs. Unlike the others, it does change bits.
  std::optional<int64_t> leaf_steps = {};
  /// The elements in a scan's block, in place of the planner's choice. It is rounded down to whole carry intervals, so
  /// it changes no bit, and is refused if the block would not fit local memory.
  std::optional<int64_t> block_length = {};
};

/// Applies to every thread of the process.
TILEFOLD_API void set_options(const Options& options);

/// Applies to the calling thread while it lives.
class TILEFOLD_API ScopedOptions {
 public:
  explicit ScopedOptions(const Options& options);
  ScopedOptions(const ScopedOptions&) = delete;
  ScopedOptions& operator=(const ScopedOptions&) = delete;
  ~ScopedOptions();

 private:
  Options previous_;
};

}  // namespace tilefold
