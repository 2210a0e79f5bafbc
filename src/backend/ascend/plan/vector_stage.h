#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "backend/ascend/plan/custom_run.h"
#include "backend/ascend/plan/device_binding.h"
#include "backend/ascend/plan/device_product.h"
#include "backend/ascend/plan/vector_calls.h"
#include "backend/support.h"
#include "kernel/program.h"

namespace tilefold {

/// An array in global memory, and the plane of local memory that each tile of it is copied to or from.
struct VectorOperand {
  int64_t buffer = Operand::kIndex;
  Extent offset = 0;  ///< In elements, as are the strides.
  Extents strides;
  Place place;
  uint32_t layout = 0;  ///< As in VectorCall.
};

// The loops in which the kit's templates can run a stage.

struct MapLoop {};

struct FoldLoop {};

/// A legalised scanner.
struct ScanLoop {
  LegalizedMonoid monoid;
  Function advance;
  Function finish;
  VectorCalls first_carry;
  /// Folds a tile by the stage's `reduction`, so that cores can share a sequence. Empty if they cannot.
  VectorCalls total;
  bool is_exclusive = false;
  bool is_reversed = false;
  /// It only adds up one array of floats or halves, into another of the same type, so the Cube could do it.
  bool is_plain_sum = false;
  /// A prefix of more elements than this might overflow, where the carry would not.
  int64_t longest_interval = kLanes;
};

/// Several reductions over the same axes, and the steps between them, on tiles that hold whole rows.
struct ResidentLoop {
  VectorCalls on_shared;  ///< Widens the shared arrays, once for each core.
  /// The plain form (backend/plan/plain_form.h), if it has one. `before` then runs only on a tile that fails a check.
  VectorCalls plain;
};

/// A custom operation, with the maps around it that share its tiles (see CustomRun).
struct CustomLoop {
  CustomStage call;
  size_t stage_count = 1;
  std::set<int64_t> kept;  ///< The buffers that never leave local memory.
};

/// A matrix product on the Cube. It has no vector calls, and its operands are the two factors and the result.
struct ProductLoop {};

/// A stage, as the vector calls that Ascend makes on one tile in local memory.
struct VectorStage {
  using Loop = std::variant<MapLoop, FoldLoop, ScanLoop, ResidentLoop, CustomLoop, ProductLoop>;

  template <class... Handlers>
  decltype(auto) visit(const Handlers&... handlers) const {
    return std::visit(Overloaded{handlers...}, loop);
  }
  /// Null if the stage has another kind of loop.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&loop);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(loop);
  }

  /// The loop's name in the kit: "Map", "Fold", "Scan", "Resident", "Custom" or "Product".
  std::string_view loop_name() const;
  int64_t bytes_in(Area area) const { return footprint[static_cast<size_t>(area)]; }
  /// `before`, unless a plain form mostly runs in its place.
  const VectorCalls& usual_calls() const;
  /// What the planner needs to know of the stage. A custom operation and a product have planners of their own.
  StageNeeds needs() const;
  BindingNeeds binding_needs(const CustomLoop& custom) const;
  ProductNeeds product_needs() const;

  Loop loop;
  std::string name;
  Extents shape;  ///< With the axes in memory order.
  AxisSet reduced;
  std::vector<VectorOperand> operands;  ///< Those with a value for each output come last.
  /// Computes the values in Area::Scalars, each at least a word wide, from the parameters of Program::scalars.
  Function scalars;

  VectorCalls before;  ///< Computes or folds each element's state. A stage of any other kind does all its work here.
  VectorCalls after;   ///< Computes the values that a fold or a scan stores.
  LegalizedReduction reduction;  ///< How the states of two tiles are merged.
  bool is_sequential = false;
  /// Set if the stage before is a product that may feed this one: the operand that reads it.
  std::optional<int> fed_operand;

  std::array<int64_t, kAreaCount> footprint = {};  ///< By area: the bytes of one value in all its planes.
  /// Something in the stage that Ascend cannot do. If this is set, the stage is good only for cost estimates.
  std::optional<Refusal> refusal;
};

}  // namespace tilefold
