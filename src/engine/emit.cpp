#include "engine/emit.h"

#include <set>

#include "backend/registry.h"
#include "engine/plan.h"
#include "engine/project_files.h"
#include "runtime/float_mode.h"
#include "support/fail.h"

namespace tilefold {

std::vector<std::filesystem::path> emit(std::span<const TracedCall> calls, const ArgumentNames& names,
                                        const EmitArgs& args) {
  const DefaultFloatMode mode;
  if (args.directory.empty()) throw ValueError("directory is empty; give '.' for the current one");
  const BackendImpl& backend = emitter_for(args.target);
  std::vector<Example> examples;
  std::set<DType> dtypes;
  for (const auto& [graph, arguments] : calls) {
    if (graph->outputs().empty()) throw ValueError("the formula has no result");
    const DType dtype = arguments.arrays.size() > 0 ? arguments.arrays[0]->dtype : DType::Bool;
    if (!dtypes.insert(dtype).second) fail<ValueError>("dtypes has {} twice", name_of(dtype));
    Binding binding = traced_binding(*graph, arguments);
    const Program program = program_for(*graph, binding, arguments, backend.traits().fusion_limits);
    scalars_of(program, arguments.scalars);
    backend.traits().support.check(program);
    examples.push_back({graph, std::move(binding)});
  }
  return write_project(backend.emit(examples, names, args), args.directory, args.overwrite);
}

}  // namespace tilefold
