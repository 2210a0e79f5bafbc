#include "algebra/sort_query.h"

#include <fmt/format.h>

#include <array>

#include "support/overloaded.h"
#include "support/text.h"

namespace tilefold {

std::vector<DType> state_dtypes_of(const SortQuery& query, DType key) {
  using DTypes = std::vector<DType>;
  return std::visit(
      Overloaded{[&](const OneOf<Selection, GroupSelection> auto&) { return DTypes{key, key, DType::Int64}; },
                 [&](const WindowSelection&) { return DTypes{key, key, key}; },
                 [&](const WindowStanding&) { return DTypes{key, key}; },
                 [&](const OneOf<Sorting, Partitioning> auto&) { return DTypes{key, DType::Int64}; }},
      query);
}

int64_t slot_count_of(const SortQuery& query, int64_t length) {
  return std::visit(
      Overloaded{[](const Selection&) { return int64_t{1}; }, [](const GroupSelection& own) { return own.group_count; },
                 [&](const Sorting& own) { return own.count.value_or(length); },
                 [&](const OneOf<WindowSelection, WindowStanding, Partitioning> auto&) { return length; }},
      query);
}

std::optional<Window> window_of(const SortQuery& query) {
  return std::visit(
      Overloaded{[](const OneOf<WindowSelection, WindowStanding> auto& own) { return std::optional(own.window); },
                 [](const auto&) { return std::optional<Window>(); }},
      query);
}

const Function* rank_function_of(const SortQuery& query) {
  return std::visit(
      Overloaded{[](const OneOf<Selection, GroupSelection, WindowSelection> auto& own) { return &own.rank; },
                 [](const auto&) -> const Function* { return nullptr; }},
      query);
}

std::string to_string(const SortQuery& query) {
  const std::string kind = std::visit(
      Overloaded{[](const Selection& own) {
                   constexpr std::array kGaps = {"", ", skipping gaps", ", with gaps last"};
                   return fmt::format("select{}", kGaps.at(static_cast<size_t>(own.gaps)));
                 },
                 [](const GroupSelection& own) { return "select in " + counted(own.group_count, "group"); },
                 [](const WindowSelection& own) { return "select " + own.window.to_string(); },
                 [](const WindowStanding& own) { return "standing " + own.window.to_string(); },
                 [](const Sorting& own) { return own.count ? fmt::format("lowest {}", *own.count) : "sort"; },
                 [](const Partitioning&) { return std::string("partition"); }},
      query);
  const Function* rank = rank_function_of(query);
  return rank != nullptr ? fmt::format("{} at rank {}", kind, rank->to_string()) : kind;
}

}  // namespace tilefold
