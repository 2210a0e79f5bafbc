#include "graph/custom_use.h"

#include "graph/custom_definition.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

uint64_t CustomUse::serial() const { return op->serial; }

Dims CustomUse::axes_of(int64_t argument) const {
  AxisSet axes = arguments[argument].axes;
  for (int64_t axis = batch_rank - arguments[argument].batch_rank; axis < batch_rank; ++axis) axes.set(axis);
  return list_of(axes);
}

int64_t CustomUse::leader_of(int64_t axis) const {
  const bool is_nameless = letters[axis] == kBatch || letters[axis] == kUnmapped;
  return is_nameless ? axis : static_cast<int64_t>(letters.find(letters[axis]));
}

Dims CustomUse::space_of(std::span<const Dims> inputs) const {
  constexpr int64_t kOpen = -1;
  Dims space;
  for (const char letter : letters) space.push_back(letter == kBatch ? 1 : kOpen);
  for (int64_t i = 0; i < input_count; ++i) {
    for (int64_t dimension = 0; const int64_t axis : axes_of(i)) {
      const int64_t extent = inputs[i][dimension++];
      int64_t& agreed = space[leader_of(axis)];
      const bool may_broadcast = axis < batch_rank;
      if (agreed == (may_broadcast ? 1 : kOpen)) agreed = extent;
      if (agreed == extent || (may_broadcast && extent == 1)) continue;
      fail<ValueError>("input {} of {} has shape {}, but '{}' already has the extent {}", i, op->args.name,
                       tuple_text(inputs[i]), may_broadcast ? "..." : letters.substr(axis, 1), agreed);
    }
  }
  for (int64_t axis = 0; axis < rank(); ++axis) {
    space[axis] = space[leader_of(axis)];
    if (letters[axis] == kScratch) space[axis] = op->args.scratch_bytes;
    if (letters[axis] == kSlots) space[axis] = op->args.sync_slots;
  }
  return space;
}

Dims CustomUse::shape_of(int64_t argument, const Dims& space) const {
  Dims shape;
  for (const int64_t axis : axes_of(argument)) shape.push_back(space[axis]);
  return shape;
}

IndexingMap CustomUse::map_to(int64_t argument, const Dims& shape) const {
  Dims dimensions(std::vector(rank(), IndexingMap::kNone));
  for (int64_t dimension = 0; const int64_t axis : axes_of(argument)) dimensions[axis] = dimension++;
  return IndexingMap::arranging(dimensions, shape);
}

}  // namespace tilefold
