#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "backend/ascend/plan/custom_run.h"
#include "backend/ascend/plan/device_binding.h"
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

/// A monoid after 32-bit legalisation (see legalize.h).
struct LegalizedMonoid {
  std::string name;
  std::vector<Number> identity;
  Function combine;
  /// Add, Max or Min, if the state is one word and the hardware's reduction instruction can combine it.
  std::optional<Op> plain_op = {};
};

/// Several folds that run in one pass, with their states concatenated.
struct LegalizedReduction {
  int64_t planes() const;

  std::vector<LegalizedMonoid> monoids;
  bool is_ordered = false;
};

// The loops in which the kit's templates can run a stage.

struct MapLoop {};

struct FoldLoop {};

/// A legalised scanner. Its monoid is the only one in the stage's `reductions`.
struct ScanLoop {
  Function advance;
  Function finish;
  VectorCalls first_carry;
  bool is_exclusive = false;
  bool is_reversed = false;
};

/// Several reductions over the same axes, and the steps between them, on tiles that hold whole rows.
struct ResidentLoop {};

/// A custom operation, with the maps around it that share its tiles (see CustomRun).
struct CustomLoop {
  CustomStage call;
  size_t stage_count = 1;
  std::set<int64_t> kept;  ///< The buffers that never leave local memory.
};

/// A stage, as the vector calls that Ascend makes on one tile in local memory.
struct VectorStage {
  using Loop = std::variant<MapLoop, FoldLoop, ScanLoop, ResidentLoop, CustomLoop>;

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

  /// The loop's name in the kit: "Map", "Fold", "Scan", "Resident" or "Custom".
  std::string_view loop_name() const;
  int64_t planes_of(Area area) const { return planes[static_cast<size_t>(area)]; }
  /// What the planner needs to know of the stage. A custom operation has a planner of its own, which takes the second.
  StageNeeds needs() const;
  BindingNeeds binding_needs(const CustomLoop& custom) const;

  Loop loop;
  std::string name;
  Extents shape;  ///< With the axes in memory order.
  AxisSet reduced;
  std::vector<VectorOperand> operands;  ///< Those with an element at every point come first.
  /// Computes the values in Area::Scalars, each at least a word wide, from the parameters of Program::scalars.
  Function scalars;

  VectorCalls before;  ///< Computes each element's state. A resident or custom stage does all its work here.
  VectorCalls after;   ///< Computes the values to store.
  std::vector<LegalizedReduction> reductions;
  bool is_sequential = false;

  std::array<int64_t, kAreaCount> planes = {};  ///< How many each area has.
  /// Something in the stage that Ascend cannot do. If this is set, the stage is good only for cost estimates.
  std::optional<Refusal> refusal;
};

}  // namespace tilefold
