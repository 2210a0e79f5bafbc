#include <algorithm>

#include "support/text.h"
#include "tilefold/explain.h"

namespace tilefold {
namespace {

std::string chain_text(const std::vector<std::string>& chain) {
  constexpr size_t kMostShown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(chain.size(), kMostShown); ++i) text += (i == 0 ? "" : " ") + chain[i];
  return chain.size() > kMostShown ? fmt::format("[{} and {} more]", text, chain.size() - kMostShown)
                                   : fmt::format("[{}]", text);
}

void print_sweep(TextWriter& out, const SweepPlan& sweep) {
  std::string text = fmt::format("{} over {}", sweep.name, tuple_text(sweep.shape));
  if (!sweep.reduced.empty()) text += " along " + tuple_text(sweep.reduced);
  if (!sweep.chains.empty())
    text += fmt::format(": {}; {} buffers", comma_separated(sweep.chains, chain_text), sweep.peak_buffers);
  out.line("  sweep   {}", text);
}

}  // namespace

std::string KernelPlan::to_string() const {
  const auto field = [&](std::string_view wanted) {
    const auto found = std::ranges::find(tiling_data, wanted, &std::pair<std::string, int64_t>::first);
    return found == tiling_data.end() ? 0 : found->second;
  };
  TextWriter out;
  out.line("{} on {}: {} template, {} cores{}{}", name, platform, template_name, field("usedCoreNum"),
           form.empty() ? "" : ", ", form);
  for (const CutPlan& cut : cuts)
    out.line("  cut     {} passes through {} bytes of memory: {}", cut.value, cut.bytes, cut.reason);
  out.line("  axes    {} {}, strides {}", pattern, tuple_text(axis_shape), tuple_text(axis_stride));
  if (!is_empty_tensor) {
    out.line("  A tiles {}: axis {} in chunks of {}", field("aLoopCntTotal"), field("aSplitIdx"), field("aUbFactor"));
    out.line("  R tiles {}: axis {} in chunks of {}{}", field("rLoopCntTotal"), field("rSplitIdx"), field("rUbFactor"),
             is_group ? fmt::format(", in {} groups", field("rGroupCnt")) : "");
  }
  if (block_length) out.line("  blocks  of {}, with a carry from each to the next", *block_length);
  if (!order.empty()) out.line("  order   {}", order);
  for (const SweepPlan& sweep : sweeps) {
    if (!sweep.chains.empty() || !sweep.name.starts_with("after ")) print_sweep(out, sweep);
  }
  out.line("  bytes   {} read, {} written, {} local, {} workspace", bytes_read, bytes_written, local_bytes,
           workspace_bytes);
  return out.text();
}

}  // namespace tilefold
