#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/codegen/open_program.h"

namespace tilefold::ascend {

/// The C++ expressions with which emitted host code computes a program's sizes from the shapes of a call's inputs.
struct Geometry {
  struct Space {
    std::string shape;
    std::string reduced;
    std::vector<std::string> strides;  ///< By operand, as are the offsets.
    std::vector<std::string> offsets;
  };
  struct Version {
    std::vector<std::string> shapes;  ///< By buffer. All versions have the same inputs and outputs.
    std::vector<Space> spaces;        ///< By stage.
  };
  struct Declaration {
    std::string name;
    std::string statement;
  };
  struct Condition {
    std::string holds;
    std::string otherwise;
  };

  std::vector<Declaration> declarations;  ///< They declare the names that the expressions use.
  std::vector<Version> versions;
  std::vector<Condition> conditions;
  /// The value of each of Program::extents. Here the symbol with index i stands for the expression `factors[i]`.
  std::vector<Extent> extents;
  std::vector<std::string> factors;
  int64_t max_pattern_rank = 0;

  /// Set if each call chooses the rank and the axes. These two are then the example's axes and its `keepdims`.
  std::optional<AxisSet> axes;
  bool keeps_dims = false;
};

/// The geometry for the example's ranks and axes. In `x.sum(1)`, x has the shape `{n0, n1}` and the strides `{n1, 1}`.
Geometry fixed_axes_geometry(const Graph& graph, const OpenProgram& open);

/// The geometry for any rank and axes. It exists if all reductions and scans are over the same axes of the first input,
/// and every array has all of that input's axes, or the kept ones, or the reduced ones, or none. In `x.sum(1)`, the
/// result has the strides `space.Strides(kit::Span::KEPT)`.
std::optional<Geometry> chosen_axes_geometry(const Graph& graph, const OpenProgram& open);

}  // namespace tilefold::ascend
