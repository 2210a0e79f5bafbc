#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "algebra/reducer.h"
#include "algebra/scanner.h"
#include "algebra/sort_query.h"
#include "graph/custom_use.h"
#include "scalar/function.h"
#include "shape/axes.h"
#include "shape/extent.h"
#include "support/overloaded.h"

namespace tilefold {

/// A product such as `a @ b` is folded in register blocks only if its result has at least this many rows and columns.
inline constexpr int64_t kMinPairwiseExtent = 4;

/// The maximum number of checks in a stage. Each takes one bit of a 64-bit word; the CPU uses the other bits to report
/// that a statistic overflowed and must be computed again.
inline constexpr int64_t kMaxChecks = 61;

/// A strided view of one of the program's buffers, which a stage reads or writes.
struct Operand {
  /// Marks an operand without memory, such as `arange(n)`: the int64 value of each element is its offset.
  static constexpr int64_t kIndex = -1;

  bool operator==(const Operand&) const = default;
  bool has_buffer() const { return buffer != kIndex; }
  /// Whether the value of each element is its offset or its address, so that nothing is loaded.
  bool is_index() const { return !has_buffer() || is_address; }

  // The layout with its symbols, for fusion and for back ends that emit open shapes. All others use the plain fields.
  Extent offset() const { return symbolic_offset.value_or(offset_bytes); }
  Extent stride(int64_t axis) const { return symbolic_strides.empty() ? stride_bytes[axis] : symbolic_strides[axis]; }
  Extents strides() const { return Extents::from(stride_bytes, symbolic_strides); }
  void set_layout(const Extent& offset, const Extents& strides);

  int64_t buffer = 0;
  DType dtype = DType::Bool;
  bool byte_swapped = false;
  int64_t offset_bytes = 0;
  Dims stride_bytes;  ///< One per axis of the stage.
  bool is_output = false;
  /// Only this stage's kernel uses the buffer, so no more than a tile of it need exist.
  bool is_local = false;
  /// Set only where there are symbols. `offset_bytes` and `stride_bytes` then hold the hints.
  std::optional<Extent> symbolic_offset = {};
  std::vector<Extent> symbolic_strides = {};
  /// It yields addresses in its buffer, as int64s. The body adds indices to them and reads there with Op::Load.
  bool is_address = false;
};

/// Where a parameter of a sweep's body comes from.
struct Source {
  enum class Kind : uint8_t {
    Operand,  ///< An element of operand `index`.
    State,    ///< Scalar `index` of the folds' final states, concatenated, or of the scan's results.
    Scalar,   ///< The program's scalar `index`, which is the same at every point.
  };

  bool operator==(const Source&) const = default;

  Kind kind = Kind::Operand;
  int64_t index = 0;
};

// Folds, scans, stores and checks refer to a value by its index among the results of the sweep's body.

struct Fold {
  Reducer reducer;
  std::vector<int64_t> elements;
  std::optional<int64_t> mask;  ///< An element whose mask is false leaves the state as it was.
  bool adds_products = false;   ///< It is a sum of floats, and this sweep computes its element as a product.
};

/// Runs along the R axes in row-major order, and has results at every element. A reverse scan is a stage whose
/// operands have negated strides along those axes.
struct Scan {
  Scanner scanner;
  std::vector<int64_t> elements;
  std::vector<int64_t> first_carry;  ///< Values that are the same all along the R axes.
  bool is_exclusive = false;         ///< An element's results leave out the element itself.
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

/// One visit to every point of a space: it loads the sources, runs the body, and stores or checks the results.
struct Sweep {
  bool loads(int64_t operand) const;
  bool touches(int64_t operand) const;
  /// Computes only these results, from only the sources that they need, and neither stores nor checks.
  Sweep with_results(const std::vector<int64_t>& results) const;
  std::string to_string() const;

  std::vector<Source> sources;
  Function body;
  std::vector<Store> stores;
  std::vector<Check> checks;
  /// The same body with its range steps marked, if it has any: the steps of a statistic that can overflow, such as a
  /// norm's squares. A statistic's last step, such as the root, is always in a sweep over outputs.
  std::shared_ptr<const Outline> outline;
};

/// Has no R axes, and only the sweep over outputs: `y = exp(x)`.
struct MapStage {};

/// The sweep over elements folds along the R axes. The sweep over outputs then visits the A axes and stores.
struct FoldStage {
  std::vector<Fold> folds = {};
  /// Fusion has kept all but a sum of products out of it, for a matrix unit. See `find_matrix_products`.
  bool is_matrix_product = false;
};

/// Folds each element into the state of the group that its label names. The sweep over outputs has one point for each
/// group along the first R axis.
struct ScatterStage {
  /// Throws a ValueError if the largest label that the stage met is not below `group_count`.
  void check_label(int64_t largest) const;

  std::vector<Fold> folds;
  int64_t label = 0;  ///< The label's index among the results of the sweep over elements.
  int64_t group_count = 0;
};

/// The sweep over elements scans, and the sweep over outputs visits every element too.
struct ScanStage {
  Scan scan;
};

/// A scan along one R axis that combines only the elements in a moving window.
struct WindowStage {
  Scan scan;
  Window window;
};

/// The sweep over elements gives keys, which are ordered along the R axes as far as the query needs. Axis 0 counts as
/// an R axis, but is for the levels. The sweep over outputs visits those, and the slots along the next R axis.
struct SortStage {
  SortQuery query;
  int64_t key = 0;
  std::optional<int64_t> label = {};
  int64_t level = 0;
};

/// A user's body in place of both sweeps. The stage's axes are those of `use`.
struct CustomStage {
  static constexpr std::string_view kBeingChecked = "it is being checked";

  bool runs_whole() const { return !fallback_reason.empty(); }

  std::shared_ptr<const CustomUse> use;
  std::vector<Source> sources;  ///< One for each of the body's arguments: the inputs, then the stage's outputs.
  std::string fallback_reason;  ///< Why the body must run on the whole arrays; empty if it may run on tiles.
};

/// One loop nest over strided operands. It says nothing of tiles, lanes or cores.
struct Stage {
  using Kind = std::variant<MapStage, FoldStage, ScatterStage, ScanStage, WindowStage, SortStage, CustomStage>;

  /// Takes a handler for each kind. Code that depends on the kind goes through this, so a new kind breaks the build.
  template <class... Handlers>
  decltype(auto) visit(const Handlers&... handlers) const {
    return std::visit(Overloaded{handlers...}, kind);
  }
  /// Null if the stage is of another kind.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&kind);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(kind);
  }

  bool is_map() const { return is<MapStage>(); }
  /// Whether it is a fold or a scatter stage.
  bool has_folds() const { return !folds().empty(); }
  /// Whether it is a scan or a window stage.
  bool has_scan() const;
  const std::vector<Fold>& folds() const;
  /// These throw an InternalError if the stage has no such part.
  const Scan& scan() const;
  Scan& scan();
  std::vector<Fold>& mutable_folds();

  /// The dtypes of the folds' states, concatenated, or of the scan's or the sort's results.
  std::vector<DType> state_dtypes() const;
  /// Whether a fold needs to know where each element lies, as `argmax` does.
  bool reads_position() const;
  /// Whether the elements of an output may be taken in any order.
  bool is_commutative() const;
  bool runs_whole() const { return is<CustomStage>() && as<CustomStage>()->runs_whole(); }
  bool is_matrix_product() const { return is<FoldStage>() && as<FoldStage>()->is_matrix_product; }
  bool is_empty() const;
  /// The shape with its symbols.
  Extents extents() const { return Extents::from(shape, symbolic_shape); }
  void set_extents(const Extents& extents);
  /// The shape of the sweep over outputs.
  Dims outputs_shape() const;
  /// The sweep that visits every point.
  const Sweep& main_sweep() const { return is_map() ? outputs : elements; }
  /// The sources of both sweeps, or of a custom stage's body.
  std::vector<Source> all_sources() const;
  /// The bytes of the operand's distinct elements.
  int64_t bytes_of_operand(int64_t operand) const;
  /// Estimates the stage's running time, as the number of bytes that could be summed in that time.
  double work() const;
  /// Throws the error of the first check whose bit is set, if there is one. Higher bits are ignored.
  void report(uint64_t failed_checks) const;

  /// Throws an InternalError, with the printed stage, unless all its parts fit together.
  void verify() const;
  std::string to_string() const;
  /// The part of `to_string` that describes the kind and both sweeps.
  std::string sweeps_text() const;

  std::string name;
  Dims shape;
  AxisSet reduced;
  std::vector<Operand> operands;  ///< The largest input comes first.
  Sweep elements;
  Sweep outputs;
  Kind kind;
  /// For each of its kernel's tile axes, which of the stage's A axes that is.
  Dims tile_axes;
  std::vector<Extent> symbolic_shape = {};  ///< Set only if there are symbols. `shape` then holds the hints.
};

/// The shape of the sweep over outputs of such a stage.
Extents outputs_shape(const Stage::Kind& kind, Extents shape, AxisSet reduced);

/// The stage with every operand's direction reversed along these axes.
Stage reversed_along(Stage stage, AxisSet axes);

}  // namespace tilefold
