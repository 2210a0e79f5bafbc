#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/plan/kernel.h"

namespace tilefold::cuda {

/// Of the workspace, and of each thing in it.
inline constexpr int64_t kAllocationAlignment = 256;

/// One word of a kernel's parameter: `value`, plus something that each call gives.
struct Word {
  enum class Plus : uint8_t { Nothing, Buffer, Workspace, Scalar };

  int64_t value = 0;
  Plus plus = Plus::Nothing;
  int64_t index = 0;  ///< Of the buffer or the scalar.
};

struct Launch {
  /// Some words of the parameter, which is Arguments in device/cuda/kit/geometry.h, and what they are.
  struct Field {
    std::string label;
    std::vector<Word> words;
  };

  int64_t word_count() const;

  std::string function;  ///< The template that it runs.
  int64_t stage = 0;     ///< Unless the kernel is tiled.
  int64_t blocks = 0;
  int64_t shared_bytes = 0;
  std::vector<Field> fields = {};
};

/// "map", "fold", "scan" or "custom".
const char* base_template(const Stage& stage);

/// A program as launches, which a call makes or an emitted launcher lists.
struct Job {
  struct Part {
    GpuKernel kernel;
    std::vector<Launch> launches = {};
    std::vector<Word> addresses = {};  ///< Of each operand of each stage.
  };

  /// Throws a ValueError if a launch would be past one of CUDA's limits.
  Job(const Program& program, const Platform& platform, std::optional<int64_t> block_length);

  std::vector<Part> parts;
  /// The workspace begins with a word of failures for each of these, which must be zero at the start.
  std::vector<std::shared_ptr<const Stage>> checked;
  int64_t workspace_bytes = 0;
};

}  // namespace tilefold::cuda
