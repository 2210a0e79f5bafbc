#include "backend/ascend/plan/custom_run.h"

#include <algorithm>
#include <optional>

#include "shape/indexing_map.h"

namespace tilefold {
namespace {

using Member = CustomRun::Member;

/// Rewrites a map over the custom stage's axes, if its operand `own` and the custom stage's operand `theirs` are the
/// same elements, written by one stage and read by the other.
std::optional<Stage> restated(const Stage& map, const Operand& own, const Stage& custom, const Operand& theirs) {
  if (own.buffer != theirs.buffer || own.offset() != theirs.offset() || own.is_output == theirs.is_output)
    return std::nullopt;
  const Extents map_shape = map.extents();
  const Extents shape = custom.extents();
  IndexingMap to_map{std::vector<IndexingMap::Walk>(shape.size()), {}};
  AxisSet matched;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const Extent stride = theirs.stride(axis);
    if (shape[axis] == 1 || (stride == 0 && custom.reduced[axis])) continue;
    int64_t from = 0;
    while (from < map_shape.size() && (map_shape[from] != shape[axis] || own.stride(from) != stride)) ++from;
    if (stride == 0 || from == map_shape.size()) return std::nullopt;
    matched.set(from);
    to_map.walks[axis] = {from, 1};
  }
  for (int64_t axis = 0; axis < map_shape.size(); ++axis) {
    if (!matched[axis] && map_shape[axis] != 1) return std::nullopt;
  }
  Stage moved = map;
  moved.set_extents(shape);
  for (Operand& operand : moved.operands) operand.set_layout(operand.offset(), to_map.strides_in(operand.strides()));
  return moved;
}

std::optional<Member> lined_up(const Stage& map, const Stage& custom) {
  for (size_t i = 0; map.is_map() && i < custom.as<CustomStage>()->sources.size(); ++i) {
    const auto [kind, index] = custom.as<CustomStage>()->sources[i];
    for (size_t own = 0; kind == Source::Kind::Operand && own < map.operands.size(); ++own) {
      if (std::optional<Stage> stage = restated(map, map.operands[own], custom, custom.operands[index]))
        return Member{std::move(*stage), custom.as<CustomStage>()->use->arguments[i].axes};
    }
  }
  return std::nullopt;
}

AxisSet layout_of(const Member& member, int64_t operand) {
  const auto* call = member.stage.as<CustomStage>();
  if (call == nullptr) return member.layout;
  const auto source = std::ranges::find(call->sources, Source{Source::Kind::Operand, operand});
  return call->use->arguments[source - call->sources.begin()].axes;
}

/// Whether the reader reads each buffer of the writer with the layout in which it was written.
bool agree(const Member& writer, const Member& reader) {
  for (int64_t i = 0; i < std::ssize(writer.stage.operands); ++i) {
    const Operand& written = writer.stage.operands[i];
    for (int64_t j = 0; written.is_output && j < std::ssize(reader.stage.operands); ++j) {
      const Operand& read = reader.stage.operands[j];
      if (read.buffer == written.buffer && (read.offset() != written.offset() || read.strides() != written.strides() ||
                                            layout_of(writer, i) != layout_of(reader, j)))
        return false;
    }
  }
  return true;
}

}  // namespace

CustomRun custom_run(const Kernel& kernel, size_t custom, size_t earliest) {
  const Stage& leading = *kernel.stages[custom];
  CustomRun run{custom, {{leading, {}}}, {}};
  const auto joining = [&](size_t stage) {
    std::optional<Member> member = lined_up(*kernel.stages[stage], leading);
    const auto agrees = [&](const Member& other) { return agree(*member, other) && agree(other, *member); };
    return member && std::ranges::all_of(run.members, agrees) ? member : std::nullopt;
  };
  for (std::optional<Member> before; run.first > earliest && (before = joining(run.first - 1)); --run.first)
    run.members.insert(run.members.begin(), std::move(*before));
  size_t end = custom + 1;
  for (std::optional<Member> after; end < kernel.stages.size() && (after = joining(end)); ++end)
    run.members.push_back(std::move(*after));

  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    for (const Operand& operand : kernel.stages[i]->operands) {
      const bool is_member = i >= run.first && i < end;
      if (is_member && operand.is_output && operand.is_local) run.kept.insert(operand.buffer);
      if (!is_member) run.kept.erase(operand.buffer);
    }
  }
  return run;
}

}  // namespace tilefold
