#include "ops/views.h"

#include "graph/shape_rules.h"
#include "ops/arrays/joining.h"
#include "ops/arrays/shapes.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/building.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

Dims example_extents(const Tensors& extents) {
  Dims shape;
  for (const Tensor& extent : extents) shape.push_back(example_integer(extent, "an extent"));
  return shape;
}

Terms lowered_extents(const Lowering& to, const Tensors& extents) {
  Terms terms;
  for (const Tensor& extent : extents) terms.push_back(to.integer(extent));
  return terms;
}

struct Arange {
  static constexpr std::string_view kName = "arange";
  static constexpr bool kHasNoGradient = true;

  TensorType infer() const {
    return {DType::Int64, {std::max<int64_t>(example_integer(length, "the length of a range"), 0)}};
  }
  Term lower(Lowering& to) const { return to.graph().range(to.integer(length)); }

  Tensor length;
};

struct Arrange {
  static constexpr std::string_view kName = "arrange";

  TensorType infer() const { return {x.dtype(), arranged_shape(shape_of(x), dimensions)}; }
  Term lower(Lowering& to) const { return to.graph().arrange(to[x], dimensions); }
  void pull_back(Pullback& back) const {
    Dims inverse(std::vector(x.rank(), IndexingMap::kNone));
    for (int64_t axis = 0; axis < dimensions.size(); ++axis) {
      if (dimensions[axis] != IndexingMap::kNone) inverse[dimensions[axis]] = axis;
    }
    back.add(x, arranged(back.cotangent(), inverse));
  }

  Tensor x;
  Dims dimensions;
};

struct Reshape {
  static constexpr std::string_view kName = "reshape";

  TensorType infer() const { return {x.dtype(), reshaped_shape(shape_of(x), example_extents(extents))}; }
  Term lower(Lowering& to) const { return to.graph().reshape(to[x], lowered_extents(to, extents)); }
  void pull_back(Pullback& back) const { back.add(x, reshape(back.cotangent(), extents_of(x))); }

  Tensor x;
  Tensors extents;
};

struct Broadcast {
  static constexpr std::string_view kName = "broadcast";

  TensorType infer() const {
    const Dims shape = example_extents(extents);
    check_broadcast(shape_of(x), shape, name);
    return {x.dtype(), shape};
  }
  Term lower(Lowering& to) const { return to.graph().broadcast(to[x], lowered_extents(to, extents), name); }
  void pull_back(Pullback& back) const { back.add_summed(x, back.cotangent()); }

  Tensor x;
  Tensors extents;
  std::string name;
};

struct Slice {
  static constexpr std::string_view kName = "slice";

  TensorType infer() const {
    const auto bound = [](const std::optional<Tensor>& given) {
      return given ? std::optional(example_integer(*given, "the bound of a slice")) : std::nullopt;
    };
    Dims shape = shape_of(x);
    shape[axis] =
        slice_range(shape[axis], bound(start), bound(stop), example_integer(step, "the step of a slice")).count;
    return {x.dtype(), shape};
  }
  Term lower(Lowering& to) const {
    const std::optional<Term> first = to.integer(start);
    const std::optional<Term> end = to.integer(stop);
    return to.graph().slice(to[x], axis, first, end, to.integer(step));
  }
  void pull_back(Pullback& back) const { back.add(x, among_zeros(x, axis, {start, stop, step}, back.cotangent())); }

  Tensor x;
  int64_t axis = 0;
  std::optional<Tensor> start;
  std::optional<Tensor> stop;
  Tensor step;
};

struct Pick {
  static constexpr std::string_view kName = "pick";

  TensorType infer() const {
    Dims shape = shape_of(x);
    check_index(shape, axis, example_integer(index, "an index"));
    shape[axis] = 1;
    return {x.dtype(), without_axes(shape, AxisSet().set(axis))};
  }
  Term lower(Lowering& to) const { return to.graph().pick(to[x], axis, to.integer(index)); }
  void pull_back(Pullback& back) const {
    const Tensor is_picked = arange(x.extent(axis)) == astype(index, DType::Int64) % x.extent(axis);
    back.add(x, where(along_axis(is_picked, axis, x.rank()), expand_dims(back.cotangent(), axis), 0));
  }

  Tensor x;
  int64_t axis = 0;
  Tensor index;
};

}  // namespace

Tensor arange(const Tensor& length) { return record(Arange{length}); }

Tensor arranged(const Tensor& x, const Dims& dimensions) { return record(Arrange{x, dimensions}); }

Tensor transpose(const Tensor& x, const Dims& axes) {
  if (axes.size() != x.rank())
    fail<ValueError>("the axes {} do not match an array of {} dimensions", tuple_text(axes), x.rank());
  normalize_axes(axes, x.rank());
  Dims dimensions;
  for (const int64_t axis : axes) dimensions.push_back(normalize_axis(axis, x.rank()));
  return arranged(x, dimensions);
}

Tensor expand_dims(const Tensor& x, const Axes& axes) {
  if (axes.all) throw TypeError("expand_dims needs an axis");
  Dims dimensions;
  while (dimensions.size() < x.rank() + axes.list.size()) dimensions.push_back(IndexingMap::kNone);
  const AxisSet added = normalize_axes(axes, dimensions.size());
  for (int64_t axis = 0, next = 0; axis < dimensions.size(); ++axis) {
    if (!added[axis]) dimensions[axis] = next++;
  }
  return arranged(x, dimensions);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  AxisSet dropped = normalize_axes(axes, x.rank());
  for (int64_t axis = 0; axes.all && axis < x.rank(); ++axis)
    dropped[axis] = guarded_value(x.extent(axis) == 1).bits != 0;
  if (dropped.none()) return x.is_weak() ? astype(x, x.dtype()) : x;
  return arranged(x, list_of(normalize_axes({}, x.rank()) & ~dropped));
}

Tensor reshape(const Tensor& x, const Tensors& shape) { return record(Reshape{x, shape}); }

Tensor broadcast_to(const Tensor& x, const Tensors& shape, const std::string& name) {
  return record(Broadcast{x, shape, name});
}

Tensor broadcast_like(const Tensor& x, const Tensor& like, const std::string& name) {
  return broadcast_to(x, extents_of(like), name);
}

void check_bools(const std::optional<Tensor>& mask, std::string_view name) {
  if (mask && mask->dtype() != DType::Bool)
    fail<TypeError>("{} has dtype {}; expected bool", name, name_of(mask->dtype()));
}

void check_mask(const std::optional<Tensor>& mask, const Tensor& x, std::string_view name) {
  check_bools(mask, name);
  if (mask) check_broadcast(shape_of(*mask), shape_of(x), name);
}

Tensor slice(const Tensor& x, int64_t axis, const std::optional<Tensor>& start, const std::optional<Tensor>& stop,
             const Tensor& step) {
  return record(Slice{x, normalize_axis(axis, x.rank()), start, stop, step});
}

Tensor pick(const Tensor& x, int64_t axis, const Tensor& index) {
  return record(Pick{x, normalize_axis(axis, x.rank()), index});
}

}  // namespace tilefold
