#include "backend/source/emitting.h"

#include <algorithm>

#include "backend/source/source_text.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr size_t kLongestName = 64;

bool is_usable(std::string_view name) { return is_plain_identifier(name) && name.size() <= kLongestName; }

}  // namespace

Binding dense_binding(const Graph& graph, const Binding& example) {
  std::vector<Spec> dense;
  for (const Spec& input : example.inputs()) dense.emplace_back(input.dtype, input.shape);
  Binding binding(std::move(dense), example.scalars());
  binding.extend(graph);
  return binding;
}

bool ArgumentNames::is_fixed(size_t number, const Graph& graph) const {
  return number >= numbers.size() || numbers[number].empty() || std::ranges::count(graph.pinned_scalars(), number) > 0;
}

void refuse_ascend_options(const EmitArgs& args) {
  if (args.form != EmitArgs::Form::Direct || args.axes != EmitArgs::Axes::Fixed || !args.optional.empty() ||
      args.noop_with_empty_axes)
    throw ValueError("form, axes, noop_with_empty_axes and optional are for Ascend alone");
}

std::string project_name(const std::string& given, const std::string& function) {
  if (given.empty()) return is_usable(function) ? function : "formula";
  if (!is_usable(given)) {
    fail<ValueError>(
        "the name '{}' will not do: expected up to {} letters, digits and single underscores, with a letter first",
        given.substr(0, 2 * kLongestName), kLongestName);
  }
  return given;
}

std::string Namer::take(std::span<const std::string> wanted, size_t place, std::string_view stem, bool is_alone) {
  std::string name = place < wanted.size() && is_usable(wanted[place]) ? wanted[place] : "";
  if (name.empty() && is_alone) name = stem;
  // The names also appear in capitals, in macros, so they must differ by more than case.
  for (size_t number = place; name.empty() || !taken_.insert(upper_case(name)).second; ++number)
    name = fmt::format("{}{}", stem, number);
  return name;
}

}  // namespace tilefold
