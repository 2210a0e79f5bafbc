#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/ascend/codegen/geometry.h"
#include "backend/source/source_text.h"

namespace tilefold::ascend {

/// An operator's code for one dtype of its first input.
struct Instance {
  /// Throws a TypeError that names what the device cannot do. The geometry is for the example's axes.
  Instance(const Graph& traced, const Binding& example, const Platform& platform, std::optional<int64_t> block_length);

  DType dtype() const { return buffers()[0].spec.dtype; }
  const std::vector<Buffer>& buffers() const { return open.program.streaming.buffers; }

  Graph graph;  ///< With a further output for each check on the data.
  OpenProgram open;
  Geometry geometry;
};

/// What is emitted. Its names are plain identifiers, and no two are the same.
struct Operator {
  struct Input {
    std::string name;
    std::optional<double> fill = {};  ///< If it is optional: what each element is when it is left out.
  };
  /// One of the call's numbers. Without a name it is written into the code.
  struct Attribute {
    std::string name;
    Number value;
  };

  const Instance& first() const { return instances[0]; }
  /// Of the inputs and then the outputs.
  std::vector<std::string> array_names() const;

  std::string name;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::vector<Instance> instances;
  bool has_axes_input = false;
  bool noop_with_empty_axes = false;
};

/// A file of device/ascend/templates, filled with these values and with the operator's names.
std::string from_template(const Operator& op, std::string_view file,
                          std::map<std::string_view, std::string> values = {});

/// The headers that every operator includes, under `folder`. They are the same for all.
SourceFiles carried_files(const std::string& folder, std::initializer_list<std::string_view> extras = {});

}  // namespace tilefold::ascend
