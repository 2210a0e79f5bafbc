#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/stage.h"
#include "tilefold/view.h"

namespace tilefold {

/// A tile whose contiguous rows are shorter than this wastes much of the memory bandwidth.
inline constexpr int64_t kBurstBytes = 256;

struct Buffer {
  enum class Kind : uint8_t { Input, Output, Temporary };

  /// The shape with its symbols.
  Extents extents() const { return Extents::from(spec.shape, symbolic_shape); }

  Kind kind = Kind::Temporary;
  std::string name;
  Spec spec;
  bool is_local = false;                    ///< A temporary that only one kernel uses.
  std::vector<Extent> symbolic_shape = {};  ///< Set only if there are symbols. `spec` then holds the hints.
};

/// Why a value passes between two kernels through main memory.
struct Boundary {
  int64_t buffer = 0;
  std::string reason;
};

/// Stages that share *tile axes*: A axes along which no stage reads what another wrote at a different index. All the
/// stages can therefore run on one tile, while it is in local memory, before any of them starts on the next tile.
///
/// `softmax(x, axis=1)` is one kernel of three stages (the maximum, the sum, the division) with the tile axis 0. The
/// stages may also reduce different axes, as in `x.sum(2).max(1)`.
struct Kernel {
  /// The names of its stages other than plain maps, such as "max, sum".
  std::string name() const;
  /// Null if the kernel has no custom stage.
  const Stage* first_custom() const;
  /// The smallest stride in bytes, along the innermost tile axis, of the first operand of any fold or scan; 0 if none.
  int64_t least_tile_stride() const;
  /// How many points of the innermost tile axis a tile needs, for every stage to read this many contiguous bytes.
  int64_t points_in_a_burst(int64_t bytes) const;

  std::vector<std::shared_ptr<const Stage>> stages;
  Dims tile_extents;                 ///< Outermost first. A lone stage has none, unless it is a custom one.
  std::vector<Boundary> boundaries;  ///< One for each buffer that it reads from an earlier kernel.
};

/// A condition on the call's numbers. `value` and `culprit` are indices among the results of Program::scalars.
struct ScalarCheck {
  int64_t value = 0;
  std::string message;
  std::optional<int64_t> culprit;  ///< The offending number, which is printed before the message.
};

/// A graph for given shapes and strides, as kernels in the order in which they run.
struct Program {
  std::string to_string() const;

  std::vector<Buffer> buffers;  ///< The call's inputs, its outputs, and then temporaries.
  std::vector<Kernel> kernels;
  /// Computes the scalars that the kernels take from the call's numbers. It runs once per call, on the host.
  Function scalars;
  /// With FusionLimits::opens_extents, `scalars` takes these as further parameters, after the call's numbers.
  std::vector<Extent> extents;
  std::vector<ScalarCheck> checks;
};

}  // namespace tilefold
