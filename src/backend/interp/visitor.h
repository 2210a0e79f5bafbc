#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "backend/executable.h"
#include "kernel/problem.h"
#include "scalar/evaluate.h"

namespace tilefold::interp {

/// A point of the iteration space.
struct Point {
  Point moved(const Axis& axis, int64_t steps) const;
  void* memory(int64_t operand) const { return std::bit_cast<void*>(addresses[operand]); }

  std::vector<intptr_t> addresses;
  int64_t position = 0;
};

/// The point where output `slot` starts. Every `pitch`th of `axes`, from the first, is an A axis.
Point point_of_slot(Point point, const std::vector<Axis>& axes, int64_t pitch, int64_t slot);

Numbers combine(const Monoid& monoid, const Numbers& a, const Numbers& b);
Numbers picked(const Numbers& values, const std::vector<int64_t>& places);

/// Runs a stage's sweeps at single points.
class Visitor {
 public:
  Visitor(const Stage& stage, const Frame& frame) : stage_(stage), frame_(frame) {}

  Point origin() const;
  /// The results of the sweep over elements.
  Numbers elements_at(const Point& point) const { return values_at(stage_.elements, point, {}); }
  /// One of those. It loads only what that needs.
  Number element_at(const Point& point, int64_t result) const;
  /// Runs the sweep over outputs, and gives a bit for each check that fails.
  uint64_t store(const Point& point, const Numbers& states) const;

 private:
  Number load(const Source& source, DType dtype, const Point& point, const Numbers& states) const;
  Numbers values_at(const Sweep& sweep, const Point& point, const Numbers& states) const;

  const Stage& stage_;
  const Frame& frame_;
};

}  // namespace tilefold::interp
