#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/plan/custom_run.h"
#include "backend/ascend/plan/device_binding.h"
#include "backend/ascend/plan/vector_calls.h"
#include "kernel/program.h"

namespace tilefold {

/// An array as a stage's tiles see it.
struct DeviceOperand {
  int64_t buffer = Operand::kIndex;
  int64_t offset = 0;  ///< In elements, as are the strides.
  Dims strides;
  Place place;
  uint32_t layout = 0;  ///< As in VectorCall.
};

/// A monoid in words.
struct WordMonoid {
  std::string name;
  std::vector<Number> identity;
  Function combine;
  /// Add, Max or Min, if the state is one word that is combined so.
  std::optional<Op> plain_op = {};
};

/// The states of several folds, end to end.
struct WordReduction {
  int64_t planes() const;

  std::vector<WordMonoid> monoids;
  bool is_ordered = false;
};

/// A scanner in words. Its monoid is the stage's only one.
struct WordScan {
  Function advance;
  Function finish;
  bool is_exclusive = false;
  bool is_reversed = false;
};

/// What a stage has of a CustomRun.
struct DeviceCustom {
  std::shared_ptr<const CustomStage> call;
  size_t stage_count = 1;
  std::set<int64_t> kept;
};

/// A stage as the calls that a device with 32-bit lanes makes on a tile in its local memory.
struct DeviceStage {
  using Form = StageNeeds::Form;

  int64_t planes_of(Area area) const { return planes[static_cast<size_t>(area)]; }
  StageNeeds needs() const;
  /// For the form Custom.
  BindingNeeds binding_needs() const;

  Form form = Form::Map;
  std::string name;
  Dims shape;  ///< With the axes in the order of memory.
  AxisSet reduced;
  std::vector<DeviceOperand> operands;  ///< Those with an element at every point come first.
  /// From the parameters of Program::scalars to the values in Area::Scalars, none narrower than a word.
  Function scalars;

  VectorCalls begin;   ///< Makes a scan's first carry.
  VectorCalls before;  ///< Makes the elements' states. A resident or custom stage has all its work here.
  VectorCalls after;   ///< Makes what is stored.
  std::vector<WordReduction> reductions;
  std::optional<WordScan> scan;
  std::shared_ptr<const DeviceCustom> custom;
  bool is_sequential = false;

  std::array<int64_t, kAreaCount> planes = {};
  /// What the device cannot do. If there is any, the stage serves only for estimates.
  std::string refusal;
};

}  // namespace tilefold
