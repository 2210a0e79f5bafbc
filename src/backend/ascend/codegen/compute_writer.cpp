#include "backend/ascend/codegen/compute_writer.h"

#include <fmt/format.h>

#include "backend/source/custom_source.h"
#include "backend/source/source_text.h"

namespace tilefold::ascend {
namespace {

std::string view_text(const Place& place, AxisSet axes) {
  const DType dtype = place.dtype == DType::Bool ? DType::UInt8 : place.dtype;
  return fmt::format("shell.tile.View<{:#b}>({}.Tensor<{}>({}))", axes.to_ulong(), area_text(place.area),
                     device_type(dtype), place.plane);
}

}  // namespace

std::string area_text(Area area) { return fmt::format("shell.{}", kAreaNames.at(static_cast<size_t>(area))); }

std::string scalar_text(const Place& place) {
  return fmt::format("shell.data.scalars[{}].{}32", place.plane, name_of(place.dtype)[0]);
}

std::string count_text(const VectorStage& stage, Level level, uint32_t layout) {
  if (stage.is<CustomLoop>()) return fmt::format("shell.tile.Elements({:#b})", layout);
  if (level == Level::Shared) return "shell.tile.SharedValues()";
  return level == Level::Outputs ? "shell.tile.Outputs()" : "shell.tile.Elements()";
}

std::string body_call_text(const CustomUse& use, const Places& places, std::string_view more) {
  std::vector<std::string> arguments;
  for (auto place = places.begin(); const CustomUse::Argument& argument : use.arguments) {
    const Place& first = *place++;
    if (first.area != Area::Scalars) {
      arguments.push_back(view_text(first, argument.axes));
    } else if (bytes_of(argument.dtype) == 8) {
      arguments.push_back(
          fmt::format("kit::Joined<{}>({}, {})", c_type(argument.dtype), scalar_text(first), scalar_text(*place++)));
    } else {
      arguments.push_back(fmt::format("static_cast<{}>({})", c_type(argument.dtype), scalar_text(first)));
    }
  }
  if (!more.empty()) arguments.emplace_back(more);
  return fmt::format("{}({});", CustomSources(&CustomArgs::ascend).add(*use.op),
                     comma_separated(arguments, std::identity()));
}

void write_struct(std::string& text, std::string_view heading, const std::function<void(TextWriter&)>& write) {
  TextWriter members;
  write(members);
  text += filled("@HEADING@ {\n  @MEMBERS@\n};\n\n", {{"HEADING", std::string(heading)}, {"MEMBERS", members.text()}});
}

std::string ComputeWriter::monoid_for(const LegalizedReduction& reduction) {
  std::vector<Number> identity;
  std::string stem;
  for (const LegalizedMonoid& monoid : reduction.monoids) {
    identity.insert(identity.end(), monoid.identity.begin(), monoid.identity.end());
    if (stem.size() < 24) stem += camel_case(monoid.name);
  }
  TextWriter members;
  members.line("static constexpr uint32_t PLANES = {};\n", identity.size());
  members.block("static __aicore__ inline uint32_t Identity(uint32_t word)", [&] {
    members.line("// {}", comma_separated(identity, [](const Number& word) { return word.to_string(); }));
    members.line("const uint32_t words[PLANES] = {{{}}};", comma_separated(identity, [&](const Number& word) {
                   return c_literal({DType::UInt32, bits_in_plane(word)});
                 }));
    members.lines("return words[word];");
  });
  write_combine(members, reduction);
  const auto [entry, is_new] = monoid_names_.try_emplace(members.text());
  if (!is_new) return entry->second;
  entry->second = unused_name(stem + "Monoid", taken_names_);
  write_struct(monoids_, "struct " + entry->second, [&](TextWriter& out) { out.lines(members.text()); });
  return entry->second;
}

}  // namespace tilefold::ascend
