#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/source_text.h"
#include "graph/binding.h"
#include "tilefold/emit.h"
#include "tilefold/platform.h"

namespace tilefold::ascend {

/// A function, traced for one dtype of its first array.
struct Example {
  const Graph* graph = nullptr;
  Binding binding;
};

/// The names of a function's arrays and numbers. A number without one is fixed.
struct ArgumentNames {
  std::vector<std::string> arrays;
  std::vector<std::string> numbers;
};

SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform);

}  // namespace tilefold::ascend
