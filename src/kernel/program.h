#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/stage.h"
#include "tilefold/view.h"

namespace tilefold {

/// A tile whose rows are shorter than this wastes much of the memory's speed.
inline constexpr int64_t kBurstBytes = 256;

struct Buffer {
  enum class Kind : uint8_t { Input, Output, Temporary };

  Kind kind = Kind::Temporary;
  std::string name;
  Spec spec;
  bool is_local = false;  ///< A temporary that one kernel alone uses.
};

/// Why a value passes between two kernels through main memory.
struct Boundary {
  int64_t buffer = 0;
  std::string reason;
};

/// Stages that share *tile axes*: A axes along which no stage needs what another made at a different index. They can
/// therefore all run on one tile, while it is in local memory, before any of them starts on the next. Stages with the
/// same R axes make a normalisation; a stage with R axes that the next one lacks is a nested reduction.
struct Kernel {
  /// The reductions in it.
  std::string name() const;
  /// Null if it has none.
  const Stage* first_custom() const;
  /// The shortest step along the last tile axis that a fold or a scan takes through its first operand, or 0.
  int64_t least_tile_stride() const;
  /// The fewest points of the tile axes for which every stage reads stretches of so many bytes.
  int64_t points_in_a_burst(int64_t bytes) const;

  std::vector<std::shared_ptr<const Stage>> stages;
  Dims tile_extents;                 ///< Outermost first. A lone stage has none, unless it is a custom one.
  std::vector<Boundary> boundaries;  ///< Of what it takes from earlier kernels.
};

/// A condition on the call's numbers, by place among the results of Program::scalars.
struct ScalarCheck {
  int64_t value = 0;
  std::string message;
  std::optional<int64_t> culprit;  ///< The number with which the message begins.
};

/// A graph for given shapes and strides, as kernels in the order in which they run.
struct Program {
  std::string to_string() const;

  std::vector<Buffer> buffers;  ///< The call's inputs, its outputs, and then temporaries.
  std::vector<Kernel> kernels;
  /// From the call's numbers to the scalars that the kernels take. It runs once per call, on the host.
  Function scalars;
  std::vector<int64_t> extents;  ///< If `scalars` has parameters after the numbers: their values in this call.
  std::vector<ScalarCheck> checks;
};

}  // namespace tilefold
