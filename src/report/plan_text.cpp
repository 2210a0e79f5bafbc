#include <algorithm>
#include <map>

#include "support/text.h"
#include "tilefold/explain.h"

namespace tilefold {
namespace {

std::string chain_text(const std::vector<std::string>& chain) {
  constexpr size_t kMaxShown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(chain.size(), kMaxShown); ++i) text += (i == 0 ? "" : " ") + chain[i];
  return chain.size() > kMaxShown ? fmt::format("[{} and {} more]", text, chain.size() - kMaxShown)
                                  : fmt::format("[{}]", text);
}

void print_sweep(TextWriter& out, const SweepPlan& sweep) {
  std::string text = fmt::format("{} over {}", sweep.name, tuple_text(sweep.shape));
  if (!sweep.reduced.empty()) text += " along " + tuple_text(sweep.reduced);
  if (!sweep.chains.empty())
    text += fmt::format(": {}; {} buffers", comma_separated(sweep.chains, chain_text), sweep.peak_buffers);
  out.line("  sweep   {}", text);
}

/// Draws local memory as a bar with a different mark for each use, and a legend below it.
void print_memory(TextWriter& out, const KernelPlan& plan) {
  constexpr int64_t kWidth = 40;
  constexpr std::string_view kMarks = "#=+o~";
  const int64_t whole = std::max(plan.local_capacity, plan.local_bytes);
  std::string bar;
  std::vector<std::string> key;
  int64_t bytes_so_far = 0;
  for (const auto& [name, bytes] : plan.local_uses) {
    const char mark = kMarks[key.size() % kMarks.size()];
    bytes_so_far += bytes;
    const auto end = static_cast<int64_t>(static_cast<double>(bytes_so_far) / static_cast<double>(whole) * kWidth);
    bar.append(std::max<int64_t>(end - std::ssize(bar), 1), mark);
    key.push_back(fmt::format("{} {} {}", mark, name, bytes));
  }
  out.line("  local   [{:.<{}}] {} of {} bytes", bar, kWidth, plan.local_bytes, plan.local_capacity);
  if (!key.empty()) out.line("          {}", comma_separated(key, std::identity()));
}

void print_load(TextWriter& out, const std::vector<int64_t>& core_tiles) {
  std::map<int64_t, int64_t, std::greater<>> cores_by_tiles;
  for (const int64_t tiles : core_tiles) ++cores_by_tiles[tiles];
  out.line("  load    {}", comma_separated(cores_by_tiles, [](const auto& entry) {
             return entry.first == 0
                        ? counted(entry.second, "idle core")
                        : fmt::format("{} of {}", counted(entry.second, "core"), counted(entry.first, "tile"));
           }));
}

}  // namespace

std::string KernelPlan::to_string() const {
  const auto field = [&](std::string_view wanted) {
    const auto found = std::ranges::find(tiling_data, wanted, &std::pair<std::string, int64_t>::first);
    return found == tiling_data.end() ? 0 : found->second;
  };
  TextWriter out;
  out.line("{} on {}: {} template, {}{}{}", name, platform, template_name, counted(field("usedCoreNum"), "core"),
           form.empty() ? "" : ", " + form, is_tuned ? ", tuned" : "");
  for (const CutPlan& cut : cuts)
    out.line("  cut     {} passes through {} bytes of memory: {}", cut.value, cut.bytes, cut.reason);
  out.line("  axes    {} {}, strides {}", pattern, tuple_text(axis_shape), tuple_text(axis_stride));
  for (const std::string& reason : reasons) out.line("  why     {}", reason);
  if (sub_blocks)
    out.line("  bound   to {}{}", counted(*sub_blocks, "sub-block"),
             fallback_reason.empty() ? "" : ": " + fallback_reason);
  if (!is_empty_tensor) {
    out.line("  A tiles {}: axis {} in chunks of {}", field("aLoopCntTotal"), field("aSplitIdx"), field("aUbFactor"));
    out.line("  R tiles {}: axis {} in chunks of {}{}", field("rLoopCntTotal"), field("rSplitIdx"), field("rUbFactor"),
             is_group ? fmt::format(", in {} groups", field("rGroupCnt")) : "");
  }
  if (block_length) out.line("  blocks  of {}, with a carry from each to the next", *block_length);
  if (!order.empty()) out.line("  order   {}", order);
  for (const std::string& loop_form : loop_forms) {
    if (!loop_form.empty()) out.line("  loop    {}", loop_form);
  }
  for (const SweepPlan& sweep : sweeps) {
    if (!sweep.chains.empty() || !sweep.name.starts_with("after ")) print_sweep(out, sweep);
  }
  print_memory(out, *this);
  print_load(out, core_tiles);
  out.line("  bytes   {} read, {} written, {} workspace", bytes_read, bytes_written, workspace_bytes);
  return out.text();
}

}  // namespace tilefold
