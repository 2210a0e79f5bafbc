#pragma once

#include <map>
#include <string>

#include "backend/cpu/plan/form.h"
#include "graph/binding.h"

namespace tilefold::cpu {

struct NeededKernel {
  Stage stage;
  LoopForm form;
};

/// The lowest instruction set of an object serves every call. The others need only be there where speed matters, and so
/// leave out rescues, and small extents that the example does not have.
enum class Coverage : uint8_t { Whole, Usual };

/// Finds, by their keys, the kernels that a graph needs on dense arrays of any extents. It plans a seeded draw of
/// shapes and machines, until new kernels have long stopped turning up. Forms that serve only one small extent, and
/// rescues, which would be most of the code, are taken only for the example's extents.
std::map<std::string, NeededKernel> survey(const Graph& graph, const Binding& example, const Target& target,
                                           Coverage coverage);

}  // namespace tilefold::cpu
