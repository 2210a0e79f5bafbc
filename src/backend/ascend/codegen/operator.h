#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/chip.h"
#include "backend/ascend/codegen/geometry.h"
#include "backend/source/source_text.h"

namespace tilefold::ascend {

/// An operator's code for one dtype of its first input.
struct Instance {
  /// Throws a TypeError that names what the device cannot do. The geometry is for the example's axes, and for
  /// arrays that are dense in the order that its inputs have.
  Instance(const Graph& traced, const Binding& example, const Platform& platform, std::optional<int64_t> block_length);

  DType dtype() const { return buffers()[0].spec.dtype; }
  const std::vector<Buffer>& buffers() const { return open.program.plain().program.buffers; }

  Graph graph;  ///< With a further output for each check on the data.
  OpenProgram open;
  Geometry geometry;
};

/// Everything that an emitted project is written from. Its names are plain identifiers, and no two are the same.
struct Operator {
  struct Input {
    std::string name;
    std::optional<double> fill = {};  ///< For an optional input: the value of its elements when a call omits it.
  };
  /// One of the call's numbers. If it has no name, it is a constant in the code.
  struct Attribute {
    std::string name;
    Number value;
  };

  const Instance& first() const { return instances[0]; }
  /// Whether some call may use the Cubes.
  bool is_mixed() const;
  /// The names of the inputs and then of the outputs.
  std::vector<std::string> array_names() const;

  /// If each call chooses its axes, their default, in a form that suits any rank: trailing axes are negative, and all
  /// axes are the empty list.
  Dims default_axes() const;
  /// Those of `chip.socs`.
  std::vector<std::string> socs() const;

  std::string name;
  Chip chip;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::vector<Instance> instances;
  bool has_axes_input = false;
  bool noop_with_empty_axes = false;
};

/// A file of device/ascend/templates, filled with these values and with the operator's names and chip.
std::string from_template(const Operator& op, std::string_view file,
                          std::map<std::string_view, std::string> values = {});

/// Adds those of Tilefold's own headers that the project's files include, directly or not, under `folder`.
void add_carried_files(SourceFiles& project, const std::string& folder, const Chip& chip);

}  // namespace tilefold::ascend
