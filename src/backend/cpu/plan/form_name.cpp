#include "backend/cpu/plan/form_name.h"

#include "backend/cpu/plan/first_version.h"
#include "backend/cpu/plan/form.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

std::string fold_form_name(const Form& form) {
  if (form.block_rows > 1) return fmt::format("blocks of {} rows", form.block_rows);
  if (form.is_rowwise) return "rowwise";
  const std::string streams = form.streams > 1 ? ", " + counted(form.streams, "stream") : "";
  if (form.period > 1) return fmt::format("packed rows of {}{}", form.period, streams);
  return (form.is_across() ? "across outputs" : "along rows") + streams;
}

std::string name_of_first_version(const Problem& given, const Tiling& tiling, bool reads_memory) {
  if (given.layout.emptiness == Emptiness::EmptyA) return "";
  const Problem problem = first_version(given);
  return problem.stage->visit(
      [&](const MapStage&) -> std::string {
        return choose_map_form(problem, tiling, host_target()).period > 1 ? "packed rows" : "along rows";
      },
      [&](const FoldStage&) { return fold_form_name(choose_form(problem, tiling, host_target(), reads_memory)); },
      [&](const ScanStage&) -> std::string { return problem.order.lanes > 1 ? "along rows" : "across runs"; },
      [](const OneOf<ScatterStage, WindowStage> auto&) -> std::string { return "across runs"; },
      [](const CustomStage&) -> std::string { throw InternalError("a custom stage has no loop form"); });
}

}  // namespace

std::string loop_form_name(const Problem& problem, const Tiling& tiling, const Platform& platform) {
  return name_of_first_version(problem, tiling, outgrows_caches(*problem.stage, platform));
}

std::string loop_form_name(const Problem& whole, const Tiling& inner, const KernelTiling& outer) {
  return name_of_first_version(restricted(whole, outer.tile, outer.tile), inner, false);
}

}  // namespace tilefold::cpu
