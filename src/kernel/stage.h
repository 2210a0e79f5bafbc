#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "algebra/reducer.h"
#include "algebra/scanner.h"
#include "graph/custom_use.h"
#include "scalar/function.h"
#include "shape/axes.h"

namespace tilefold {

/// The fewest rows and columns of a table that is folded in blocks.
inline constexpr int64_t kMinPairwiseExtent = 4;

/// The most checks in one stage. Each takes a bit of a 64-bit word, and a CPU needs the other bits for its rescue.
inline constexpr int64_t kMaxChecks = 61;

/// A strided view of one of the program's buffers, which a stage reads or writes.
struct Operand {
  /// In place of a buffer: the operand has no memory, and each element is its own offset, as an int64.
  static constexpr int64_t kIndex = -1;

  bool is_index() const { return buffer == kIndex; }

  int64_t buffer = 0;
  DType dtype = DType::Bool;
  bool byte_swapped = false;
  int64_t offset_bytes = 0;
  Dims stride_bytes;  ///< One per axis of the stage.
  bool is_output = false;
  /// Only this stage's kernel uses the buffer, so no more than a tile of it need exist.
  bool is_local = false;
};

/// Where a parameter of a sweep's body comes from.
struct Source {
  enum class Kind : uint8_t {
    Operand,  ///< An element of operand `index`.
    State,    ///< Scalar `index` of the states that the stage's folds ended with, end to end, or of its scan's results.
    Scalar,   ///< The program's scalar `index`, which is the same at every point.
  };

  bool operator==(const Source&) const = default;

  Kind kind = Kind::Operand;
  int64_t index = 0;
};

// Folds, scans, stores and checks name their values by place among the body's results.

struct Fold {
  Reducer reducer;
  std::vector<int64_t> elements;
  std::optional<int64_t> mask;  ///< An element whose mask is false leaves the state as it was.
};

/// Runs along the R axes in row-major order, and has results at every element. One that runs backwards is a stage whose
/// operands do.
struct Scan {
  Scanner scanner;
  std::vector<int64_t> elements;
  std::vector<int64_t> first_carry;  ///< Values that are the same all along the R axes.
  bool is_exclusive = false;         ///< An element's results are of the prefix before it.
};

struct Store {
  int64_t operand = 0;
  int64_t value = 0;
};

/// The call fails with this message if the value is false anywhere.
struct Check {
  int64_t value = 0;
  std::string message;
};

struct Outline;

/// One visit to every point of a space.
struct Sweep {
  bool loads(int64_t operand) const;
  bool touches(int64_t operand) const;
  /// The dtypes of the folds' states, end to end, or of the scan's results.
  std::vector<DType> state_dtypes() const;
  bool reads_position() const;
  bool is_commutative() const;
  std::string to_string() const;

  std::vector<Source> sources;
  Function body;
  std::vector<Fold> folds;
  std::optional<int64_t> label;  ///< In a keyed fold: the value that tells an element's group.
  std::shared_ptr<const Scan> scan;
  std::vector<Store> stores;
  std::vector<Check> checks;
  /// The same body with its range steps marked, if it has any. Only a sweep over outputs has steps that end a
  /// statistic.
  std::shared_ptr<const Outline> outline;
};

/// A user's body in place of both sweeps. The stage's axes are those of `use`.
struct CustomCall {
  static constexpr std::string_view kBeingChecked = "it is being checked";

  bool runs_whole() const { return !fallback_reason.empty(); }

  std::shared_ptr<const CustomUse> use;
  std::vector<Source> sources;  ///< One for each of its arguments. Those past the inputs are the stage's outputs.
  std::string fallback_reason;
};

/// A sweep over every element, which folds along the R axes, and then one over the A axes, which stores. In a *scan*
/// the first sweep scans, and the second visits every element too. A *map* has no R axes, and only the second sweep. A
/// stage says nothing of tiles, lanes or cores.
struct Stage {
  bool is_fold() const { return !elements.folds.empty(); }
  bool is_scan() const { return elements.scan != nullptr; }
  bool is_map() const { return !is_fold() && !is_scan() && !custom; }
  bool is_series() const { return window || group_count; }
  bool runs_whole() const { return custom && custom->runs_whole(); }
  bool is_empty() const;
  /// The sweep that visits every point.
  const Sweep& main_sweep() const { return is_map() ? outputs : elements; }
  /// Of both sweeps, or of the body.
  std::vector<Source> all_sources() const;
  /// The bytes of the operand's distinct elements.
  int64_t bytes_of_operand(int64_t operand) const;
  /// Roughly how long it takes, as the number of bytes that could be summed in that time.
  double work() const;
  /// Throws the error of the first check whose bit is set, if there is one. Higher bits are ignored.
  void report(uint64_t failed_checks) const;
  /// Throws a ValueError if a keyed fold has met a label that is past its groups.
  void check_label(int64_t largest) const;

  /// Throws an InternalError, with the printed stage, unless all its parts fit together.
  void verify() const;
  std::string to_string() const;

  std::string name;
  Dims shape;
  AxisSet reduced;
  std::vector<Operand> operands;  ///< The largest that is read comes first.
  Sweep elements;
  Sweep outputs;
  std::shared_ptr<const CustomCall> custom;
  /// For each of its kernel's tile axes, which of the stage's A axes that is.
  Dims tile_axes;
  std::optional<Window> window;  ///< Of a scan with one R axis, if it is a moving window.
  /// Of a keyed fold, whose sweep over outputs has so many points along the first R axis.
  std::optional<int64_t> group_count;
};

/// With every operand running the other way along these axes.
Stage reversed_along(Stage stage, AxisSet axes);

}  // namespace tilefold
