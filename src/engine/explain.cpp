#include "tilefold/explain.h"

#include <algorithm>

#include "engine/error_context.h"
#include "engine/plan.h"
#include "support/text.h"
#include "tiling/tiling.h"

namespace tilefold {
namespace {

/// An element that is broadcast counts once.
int64_t bytes_read(const Problem& problem) {
  if (problem.layout.emptiness != Emptiness::None) return 0;
  int64_t total = 0;
  for (const Source& source : FoldThenStore::of(*problem.kernel).elements.sources) {
    int64_t bytes = bytes_of(problem.kernel->operands[source.index].dtype);
    for (const Axis& axis : problem.layout.axes) {
      if (axis.stride_bytes[source.index] != 0) bytes = checked_mul(bytes, axis.extent);
    }
    total += bytes;
  }
  return total;
}

KernelPlan describe(const BoundRequest& bound, const Platform& platform) {
  const auto& [kernel, layout, order] = bound.problem;
  const Tiling tiling = (platform.is_cpu ? tile_for_cpu : tile_for_device)(bound.problem, platform);
  KernelPlan plan;
  plan.name = kernel->name;
  plan.platform = platform.name;
  plan.template_name = tiling.key.template_name();
  plan.pattern = layout.pattern();
  plan.is_group = tiling.key.is_group;
  plan.is_empty_tensor = tiling.key.is_empty_tensor;
  for (const Axis& axis : layout.axes) {
    plan.axis_shape.push_back(axis.extent);
    plan.axis_stride.push_back(axis.stride_bytes[0] / bytes_of(kernel->operands[0].dtype));
  }
  plan.tiling_data = tiling.fields();
  if (platform.is_cpu && !plan.is_empty_tensor) plan.order = order.to_string();
  plan.local_bytes = tiling.local_bytes;
  plan.workspace_bytes = tiling.workspace_bytes;
  plan.bytes_read = bytes_read(bound.problem);
  plan.bytes_written = checked_mul(layout.output_count, bytes_of(bound.result.dtype));
  plan.ir = kernel->to_string();
  plan.result = bound.result;
  return plan;
}

}  // namespace

std::string KernelPlan::to_string() const {
  const auto field = [&](std::string_view wanted) {
    const auto found = std::ranges::find(tiling_data, wanted, &std::pair<std::string, int64_t>::first);
    return found == tiling_data.end() ? 0 : found->second;
  };
  TextWriter out;
  out.line("{} on {}: {} template, {} cores", name, platform, template_name, field("usedCoreNum"));
  out.line("  axes    {} {}, strides {}", pattern, tuple_text(axis_shape), tuple_text(axis_stride));
  if (!is_empty_tensor) {
    out.line("  A tiles {}: axis {} in chunks of {}", field("aLoopCntTotal"), field("aSplitIdx"), field("aUbFactor"));
    out.line("  R tiles {}: axis {} in chunks of {}{}", field("rLoopCntTotal"), field("rSplitIdx"), field("rUbFactor"),
             is_group ? fmt::format(", in {} groups", field("rGroupCnt")) : "");
  }
  if (!order.empty()) out.line("  order   {}", order);
  out.line("  bytes   {} read, {} written, {} local, {} workspace", bytes_read, bytes_written, local_bytes,
           workspace_bytes);
  return out.text();
}

KernelPlan explain(Reduction reduction, const Spec& x, const ReduceArgs& args,
                   const std::optional<Platform>& platform) try {
  const ScopedOptions chosen({.platform = platform});
  const Settings& settings = current_settings();
  const Request request = request_of(reduction, x, args);
  if (args.initial) initial_value(*args.initial, request.signature.result);
  Platform planned = settings.platform;
  planned.is_cpu = planned.is_cpu || !platform;
  return describe(bind_request(request, settings), planned);
} catch (...) {
  rethrow_naming(info_of(reduction).name);
}

}  // namespace tilefold
