#include "backend/cpu/plan/form_name.h"

#include "backend/cpu/plan/first_version.h"
#include "backend/cpu/plan/sort_tiling.h"
#include "backend/cpu/plan/transposition.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

std::string note_if(bool holds, std::string_view note) { return holds ? fmt::format(", {}", note) : ""; }

std::string access_notes(const Accesses& accesses) {
  return note_if(std::ranges::any_of(accesses, &Access::is_interleaved), "interleaved") +
         note_if(std::ranges::any_of(accesses, &Access::piece), "transposed");
}

std::string leaf_notes(const LeafLoop& leaf) {
  return note_if(leaf.unrolled_run.has_value(), "unrolled") + note_if(leaf.is_buffered, "buffered") +
         note_if(leaf.streams > 1, counted(leaf.streams, "stream"));
}

std::string form_name(const MapForm& form) {
  return form.loop.visit(
      [](const MapAlong&) { return std::string("along rows"); },
      [](const MapShort&) { return std::string("along rows, short"); },
      [](const MapPacked& own) { return "packed rows" + note_if(own.columns.has_value(), "unrolled"); });
}

std::string form_name(const FoldForm& form) {
  return form.loop.visit([](const FoldAlong& own) { return "along rows" + leaf_notes(own.leaf); },
                         [](const FoldPacked& own) { return "packed rows" + leaf_notes(own.leaf); },
                         [](const FoldAcross& own) { return "across outputs" + leaf_notes(own.leaf); },
                         [](const FoldRowwise&) { return std::string("rowwise"); },
                         [](const FoldBlocked&) { return std::string("blocked"); }) +
         access_notes(form.element_access);
}

std::string form_name(const ScatterForm& form) {
  return form.loop.visit(
      [&](const ScatterAcross&) { return "across runs" + access_notes(form.element_access); },
      [](const ScatterSingle& own) { return "one run" + note_if(own.prefetches_table, "prefetched table"); });
}

std::string form_name(const ScanForm& form) {
  return form.loop.visit([](const ScanAlong&) { return "along rows"; },
                         [](const ScanStretches&) { return "along rows, in stretches"; },
                         [](const ScanAcross&) { return "across runs"; },
                         [](const ScanInPieces&) { return "across runs in pieces"; }) +
         note_if(form.is_split, "split") + access_notes(form.access);
}

std::string form_name(const WindowForm& form) { return "across runs" + access_notes(form.access); }

std::string name_of_first_version(const Problem& problem, const Tiling& tiling, bool reads_memory) {
  if (problem.layout.emptiness == Emptiness::EmptyA) return "";
  if (problem.stage->is<SortStage>()) return std::string(name_of(sort_form_of(problem)));
  if (transposition_of(problem)) return "transposed blocks";
  return loop_form_name(choose_form(first_version(problem), tiling, host_target(), reads_memory));
}

}  // namespace

std::string loop_form_name(const LoopForm& form) {
  return std::visit([](const auto& own) { return form_name(own); }, form);
}

std::string loop_form_name(const Problem& problem, const Tiling& tiling, const Platform& platform) {
  return name_of_first_version(problem, tiling, outgrows_caches(*problem.stage, platform));
}

std::string loop_form_name(const Problem& whole, const Tiling& inner, const KernelTiling& outer) {
  return name_of_first_version(restricted(whole, outer.tile, outer.tile), inner, false);
}

}  // namespace tilefold::cpu
