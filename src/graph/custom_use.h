#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shape/axes.h"
#include "shape/indexing_map.h"
#include "tilefold/tensor.h"

namespace tilefold {

struct CustomDefinition;

/// What the checks on the first calls of a body have established. Any thread may add to it.
struct CheckRecord {
  std::atomic<bool> writes_results = false;
  /// For each axis, the largest extent at which splitting it is known not to change the results.
  std::array<std::atomic<int64_t>, kMaxRank> split_extents = {};
};

/// A custom operation on operands of given ranks and dtypes, as a space that they all index. Its axes are those of the
/// batch, the letters, and one more for each dimension that no letter of its own can stand for.
struct CustomUse {
  static constexpr char kBatch = '.';
  static constexpr char kUnmapped = '?';
  static constexpr char kScratch = '$';
  static constexpr char kSlots = '#';

  /// One of the body's. They are the inputs, the results, and any scratch and slots.
  struct Argument {
    int64_t rank() const { return batch_rank + static_cast<int64_t>(axes.count()); }

    DType dtype = DType::Bool;
    AxisSet axes = {};       ///< Those that the body sees, in their order.
    int64_t batch_rank = 0;  ///< Before them it has so many of the last batch axes.
  };

  int64_t rank() const { return std::ssize(letters); }
  /// Tells the operation from every other one in the process.
  uint64_t serial() const;
  /// The axis that each of an argument's dimensions follows.
  Dims axes_of(int64_t argument) const;
  /// The first axis with the same letter, which has the same extent.
  int64_t leader_of(int64_t axis) const;
  /// Throws a ValueError if the inputs' shapes disagree.
  Dims space_of(std::span<const Dims> inputs) const;
  /// Of an argument that has every batch axis or none.
  Dims shape_of(int64_t argument, const Dims& space) const;
  /// From the space to an argument of this shape.
  IndexingMap map_to(int64_t argument, const Dims& shape) const;

  std::shared_ptr<const CustomDefinition> op;
  std::string letters = {};  ///< One for each axis.
  int64_t batch_rank = 0;
  AxisSet reduced = {};
  std::vector<Argument> arguments = {};
  int64_t input_count = 0;
  std::string obstacle = {};  ///< Why its maps do not let it be split, if they do not.
  std::shared_ptr<CheckRecord> checks = std::make_shared<CheckRecord>();
};

/// The operation and its arguments' dtypes and axes settle all the rest.
void fields(auto& archive, const CustomUse& use) { archive(use.serial(), use.arguments); }

}  // namespace tilefold
