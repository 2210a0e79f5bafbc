#pragma once

#include <vector>

#include "backend/ascend/plan/device_program.h"

namespace tilefold::ascend {

/// A coefficient times some of the free extents, each of which may come more than once.
struct Monomial {
  bool operator==(const Monomial&) const = default;

  int64_t coefficient = 0;
  std::vector<size_t> extents;
};

/// An extent that may differ from call to call.
struct FreeExtent {
  int64_t input = 0;  ///< The first that has it, and along which axis.
  int64_t axis = 0;
  int64_t example = 0;
  int64_t prime = 0;
};

/// A program for all values of its free extents. It is the one for a call in which each is a prime of its own, so that
/// the factors of any size or stride in it tell how that follows from them.
struct OpenProgram {
  Monomial monomial(int64_t value) const;

  std::vector<FreeExtent> extents;
  Binding binding;
  DeviceProgram program;
};

/// An extent stays as in the example if a slice, an index or a guard depends on it, or if sizes and strides would not
/// be products of it.
OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits);

}  // namespace tilefold::ascend
