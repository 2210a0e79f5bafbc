#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layout/axes.h"
#include "layout/indexing_map.h"
#include "scalar/function.h"
#include "scalar/reducer.h"

namespace tilefold {

struct Kernel;

/// An array that a kernel reads or writes.
struct Operand {
  std::string name;
  DType dtype = DType::Bool;
  bool byte_swapped = false;
  bool is_output = false;
  IndexingMap map;
  /// If set, each tile of the operand is made in local memory by this kernel, which has R axes of its own.
  std::shared_ptr<const Kernel> producer = nullptr;
};

/// Where a parameter of a sweep's body comes from.
struct Source {
  enum class Kind : uint8_t {
    Operand,  ///< An element of operand `index`.
    State,    ///< Scalar `index` of the states that earlier sweeps' folds ended with, taken end to end.
    Count,    ///< The number of elements per output, an int64.
  };

  bool operator==(const Source&) const = default;

  Kind kind = Kind::Operand;
  int64_t index = 0;
};

// Folds, stores and checks name their values by place among the body's results.

struct Fold {
  Reducer reducer;
  std::vector<int64_t> elements;
  std::optional<int64_t> mask;  ///< An element whose mask is false leaves the state as it was.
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

enum class Domain : uint8_t {
  Elements,  ///< Every point of the A and R axes.
  Outputs,   ///< Every point of the A axes.
};

/// One visit to every point of a domain.
struct Sweep {
  bool loads(int64_t operand) const;
  bool touches(int64_t operand) const;
  /// The dtypes of the folds' states, end to end.
  std::vector<DType> state_dtypes() const;
  bool reads_position() const;
  std::string to_string() const;

  Domain domain = Domain::Elements;
  std::vector<Source> sources;
  Function body;
  std::vector<Fold> folds;
  std::vector<Store> stores;
  std::vector<Check> checks;
};

/// A few sweeps over one iteration space. It says nothing of extents, strides, tiles, lanes or cores.
struct Kernel {
  /// Throws an InternalError, with the printed kernel, unless all its parts fit together.
  void verify() const;
  std::string to_string() const;

  std::string name;
  int64_t rank = 0;
  AxisSet reduced;
  std::vector<Operand> operands;  ///< Inputs first.
  std::vector<Sweep> sweeps;
};

/// A kernel that folds its elements once and then stores its outputs: the shape of every plain reduction.
struct FoldThenStore {
  /// Throws an InternalError for a kernel of any other shape.
  static FoldThenStore of(const Kernel& kernel);

  const Sweep& elements;
  const Sweep& outputs;
};

}  // namespace tilefold
