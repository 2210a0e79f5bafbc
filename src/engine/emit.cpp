#include "engine/emit.h"

#include <set>

#include "backend/ascend/project/emit.h"
#include "backend/cuda/codegen/emit.h"
#include "engine/plan.h"
#include "engine/project_files.h"
#include "runtime/float_mode.h"
#include "support/fail.h"

namespace tilefold {

std::vector<std::filesystem::path> emit(std::span<const TracedCall> calls, const ArgumentNames& names,
                                        const EmitArgs& args) {
  const DefaultFloatMode mode;
  if (args.directory.empty()) throw ValueError("directory is empty; give '.' for the current one");
  const bool is_cuda = args.target == "cuda";
  if (!is_cuda && !args.target.starts_with("ascend"))
    fail<ValueError>("there is no target '{}'; expected ascend950 or cuda", args.target);
  std::vector<Example> examples;
  std::set<DType> dtypes;
  for (const auto& [graph, arguments] : calls) {
    if (graph->outputs().empty()) throw ValueError("the formula has no result");
    const DType dtype = arguments.arrays.size() > 0 ? arguments.arrays[0]->dtype : DType::Bool;
    if (!dtypes.insert(dtype).second) fail<ValueError>("dtypes has {} twice", name_of(dtype));
    examples.push_back({graph, checked_binding(*graph, arguments)});
  }
  return write_project(is_cuda ? cuda::emit(examples, names, args, Platform::named("h100"))
                               : ascend::emit(examples, names, args, Platform::named(args.target)),
                       args.directory, args.overwrite);
}

}  // namespace tilefold
