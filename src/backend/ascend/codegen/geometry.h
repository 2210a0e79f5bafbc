#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/codegen/open_program.h"

namespace tilefold::ascend {

/// How the host code finds a program's sizes from those of a call's inputs, as C++ expressions.
struct Geometry {
  struct Space {
    std::string shape;
    std::string reduced;
    std::vector<std::string> strides;  ///< By operand, as are the offsets.
    std::vector<std::string> offsets;
  };
  struct Declaration {
    std::string name;
    std::string statement;
  };
  struct Condition {
    std::string holds;
    std::string otherwise;
  };

  std::vector<Declaration> declarations;  ///< Of the names that the expressions use.
  std::vector<std::string> shapes;        ///< By buffer.
  std::vector<Space> spaces;              ///< By stage, and then that of the resident stage.
  std::vector<Condition> conditions;
  /// For each of Program::extents, in terms of `factors`.
  std::vector<Monomial> extents;
  std::vector<std::string> factors;
  int64_t max_pattern_rank = 0;

  /// Set if each call chooses the rank and the axes: those of the example, and whether its results keep them.
  std::optional<AxisSet> axes;
  bool keeps_dims = false;
};

/// For the example's ranks and axes.
Geometry fixed_axes_geometry(const Graph& graph, const OpenProgram& open);

/// For any rank and axes. There is one if all reductions and scans are over the same axes of the first input, and every
/// array has all of that input's axes, or the kept ones, or the reduced ones, or none.
std::optional<Geometry> chosen_axes_geometry(const Graph& graph, const OpenProgram& open);

/// The stages, and then the resident one.
std::vector<const DeviceStage*> all_stages(const DeviceProgram& program);

/// Such as `4 * n0 * n2`.
std::string product_text(const Monomial& product);

}  // namespace tilefold::ascend
