// Fills the TilingData of an operator that can run its matrix products on the Cubes.

#pragma once

#include "device_feed.h"
#include "planner.h"

namespace tilefold::kit {

template <class Data>
class MixedPlanner : public Planner<Data> {
 public:
  using Base = Planner<Data>;
  using Space = StageSpace<typename Data::Stage>;
  using Base::Add;
  using Base::Base;
  using Base::Bind;

  /// As Begin, for a version with Cubes.
  bool BeginMixed(Version version) {
    if (!Base::Begin(version)) return false;
    this->plan_.isMixed = true;
    this->limits_ = in_whole_blocks(this->limits_);
    productNum_ = 0;
    return this->limits_.cores > 0;
  }

  /// The space's operands are the two factors and the result.
  void Multiply(const Space& space, ProductNeeds needs) {
    if (!this->Admits(space)) return;
    const StridedSpace axes = space.Axes();
    product_ = HasAllOperands(space) ? ProductPlanner(axes, needs, this->limits_).plan() : ProductPlan();
    for (int32_t i = 0; i < space.operandCount; ++i) product_.tiling.arrays[i].offset = space.offsets[i];
    this->plan_.data.products[productNum_++] = product_.tiling;
    this->Enter(space, product_.stage);
  }

  // These two are for a stage whose `operand` is the product just before it.

  void Add(const Space& space, const StageNeeds& needs, int32_t operand) {
    Base::Add(space, needs, [&](const Pattern& pattern) {
      return Fed(Feeder(product_, this->limits_).plan(pattern, needs, operand, this->Wishes()));
    });
  }

  void Bind(const Space& space, const BindingNeeds& needs, int32_t operand) {
    Base::Bind(space, [&](const StridedSpace& axes) {
      return Fed(Feeder(product_, this->limits_).plan(axes, needs, operand));
    });
  }

  /// For a plain cumulative sum, whose triangle of ones is at the start of the workspace.
  void AddTriangular(const Space& space, const StageNeeds& needs) {
    Base::Add(space, needs, [&](const Pattern& pattern) {
      const StagePlan found =
          HasAllOperands(space) ? plan_triangular(pattern, needs, this->limits_, product_) : ProductPlan().stage;
      product_.tiling.arrays[0].offset = space.offsets[0];
      product_.tiling.arrays[2].offset = space.offsets[1];
      this->plan_.data.products[0] = product_.tiling;
      return found;
    });
  }

 private:
  /// The Cube reads only global memory, so it cannot take the default of an optional input.
  static bool HasAllOperands(const Space& space) {
    for (int32_t i = 0; i < space.operandCount; ++i) {
      if (space.offsets[i] == ABSENT) return false;
    }
    return true;
  }

  StagePlan Fed(const StagePlan& found) {
    this->plan_.data.products[productNum_ - 1] = product_.tiling;
    return found;
  }

  ProductPlan product_;
  int32_t productNum_ = 0;
};

}  // namespace tilefold::kit
