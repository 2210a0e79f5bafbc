// Slow, simple array operations on the host. An emitted program uses them to compute the results that it expects.

#pragma once

#include <stddef.h>

#include <algorithm>
#include <vector>

#include "scalars.h"

namespace tilefold::reference {

/// Wide enough to hold every 64-bit integer exactly.
using Value = long double;
using Values = std::vector<Value>;
using Shape = std::vector<int64_t>;
using Function = Values (*)(const Values&);

/// Dense and row-major.
struct Array {
  Shape shape;
  Values values;
};
using Arrays = std::vector<Array>;

inline int64_t SizeOf(const Shape& shape) {
  int64_t size = 1;
  for (const int64_t extent : shape) size *= extent;
  return size;
}

inline Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

inline Array Scalar(Value value) { return {{}, {value}}; }

inline Shape ShapeFrom(const Arrays& extents) {
  Shape shape;
  for (const Array& extent : extents) shape.push_back(static_cast<int64_t>(extent.values[0]));
  return shape;
}

inline Array Range(const Array& length) {
  Array range;
  while (range.values.size() < length.values[0]) range.values.push_back(range.values.size());
  range.shape = {static_cast<int64_t>(range.values.size())};
  return range;
}

inline Array Strided(const Array& x, const Shape& shape, const Shape& strides, int64_t offset = 0) {
  Array view = {shape, Values(SizeOf(shape))};
  for (int64_t i = 0; i < SizeOf(shape); ++i) {
    int64_t at = offset;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) at += rest % shape[axis] * strides[axis];
    view.values[i] = x.values[at];
  }
  return view;
}

/// Permutes axes. Each entry of `axes` is an axis of `x`, or -1 for a new axis of extent 1.
inline Array Arrange(const Array& x, const Shape& axes) {
  Shape shape;
  Shape strides;
  for (const int64_t axis : axes) {
    shape.push_back(axis < 0 ? 1 : x.shape[axis]);
    strides.push_back(axis < 0 ? 0 : StridesOf(x.shape)[axis]);
  }
  return Strided(x, shape, strides);
}

inline Array Slice(const Array& x, int64_t axis, int64_t first, int64_t step, int64_t count) {
  Shape shape = x.shape;
  Shape strides = StridesOf(shape);
  const int64_t offset = first * strides[axis];
  shape[axis] = count;
  strides[axis] *= step;
  return Strided(x, shape, strides, offset);
}

inline Array Pick(const Array& x, int64_t axis, const Array& index) {
  const auto at = static_cast<int64_t>(index.values[0]);
  Array picked = Slice(x, axis, at < 0 ? at + x.shape[axis] : at, 1, 1);
  picked.shape.erase(picked.shape.begin() + axis);
  return picked;
}

inline Array Broadcast(const Array& x, const Shape& shape) {
  Shape strides = StridesOf(x.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= x.shape[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return Strided(x, shape, strides);
}

inline Array Reshape(const Array& x, Shape shape) {
  for (int64_t& extent : shape) {
    if (extent < 0) extent = SizeOf(shape) == 0 ? 0 : SizeOf(x.shape) / -SizeOf(shape);
  }
  return {shape, x.values};
}

inline Array Slide(const Array& x, int64_t axis, const Array& length) {
  Shape shape = x.shape;
  Shape strides = StridesOf(shape);
  shape.push_back(static_cast<int64_t>(length.values[0]));
  strides.push_back(strides[axis]);
  shape[axis] -= shape.back() - 1;
  return Strided(x, shape, strides);
}

inline Array Concatenate(const Arrays& parts, int64_t axis) {
  Array joined = {parts[0].shape, {}};
  joined.shape[axis] = 0;
  for (const Array& part : parts) joined.shape[axis] += part.shape[axis];
  const int64_t rows = SizeOf(Shape(joined.shape.begin(), joined.shape.begin() + axis));
  for (int64_t row = 0; row < rows; ++row) {
    for (const Array& part : parts) {
      const int64_t length = SizeOf(part.shape) / rows;
      const auto first = part.values.begin() + row * length;
      joined.values.insert(joined.values.end(), first, first + length);
    }
  }
  return joined;
}

inline Values ValuesAt(const Arrays& arrays, int64_t at) {
  Values values;
  for (const Array& array : arrays) values.push_back(array.values[at]);
  return values;
}

inline Values Joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Array Map(Arrays operands, Function function) {
  Shape shape;
  for (const Array& operand : operands) {
    if (operand.shape.size() > shape.size()) shape.insert(shape.begin(), operand.shape.size() - shape.size(), 1);
    for (size_t own = 0, axis = shape.size() - operand.shape.size(); axis < shape.size(); ++own, ++axis)
      shape[axis] = operand.shape[own] == 1 ? shape[axis] : operand.shape[own];
  }
  for (Array& operand : operands) operand = Broadcast(operand, shape);
  Array result = {shape, {}};
  for (int64_t i = 0; i < SizeOf(shape); ++i) result.values.push_back(function(ValuesAt(operands, i))[0]);
  return result;
}

/// The offsets of the elements, with the axes that have a bit in `axes` moved last.
inline Array OffsetsAlong(const Shape& shape, uint32_t axes) {
  Shape order;
  for (uint32_t wanted = 0; wanted < 2; ++wanted) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((axes >> axis & 1U) == wanted) order.push_back(static_cast<int64_t>(axis));
    }
  }
  return Arrange(Reshape(Range(Scalar(SizeOf(shape))), shape), order);
}

inline Values CombineInPairs(std::vector<Values> states, Function combine) {
  for (size_t step = 1; step < states.size(); step *= 2) {
    for (size_t i = 0; i + step < states.size(); i += 2 * step)
      states[i] = combine(Joined(states[i], states[i + step]));
  }
  return states[0];
}

/// With `isMasked`, the last operand says which elements take part.
inline Arrays Reduce(const Shape& shape, uint32_t axes, Arrays operands, bool isMasked, const Values& identity,
                     Function single, Function combine) {
  for (Array& operand : operands) operand = Broadcast(operand, shape);
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) kept[axis] = (axes >> axis & 1U) != 0 ? 1 : shape[axis];
  const Values offsets = OffsetsAlong(shape, axes).values;
  Arrays results(identity.size(), {kept, {}});
  for (int64_t output = 0; output < SizeOf(kept); ++output) {
    const int64_t count = SizeOf(shape) / SizeOf(kept);
    std::vector<Values> states = {identity};
    for (int64_t i = 0; i < count; ++i) {
      Values element = ValuesAt(operands, static_cast<int64_t>(offsets[output * count + i]));
      if (isMasked && element.back() == 0) continue;
      if (isMasked) element.pop_back();
      states.push_back(single(Joined(element, {Value(i)})));
    }
    const Values state = CombineInPairs(states, combine);
    for (size_t i = 0; i < state.size(); ++i) results[i].values.push_back(state[i]);
  }
  return results;
}

/// The operands are integer keys, perhaps labels, and the levels, which lie along axis 0. Gives the key whose rank is
/// `rank(count, level)`, the next key, and the number of keys that are no gaps.
inline Arrays Select(const Shape& shape, uint32_t axes, Arrays operands, Value gap, bool skipsGaps, Function rank) {
  for (Array& operand : operands) operand = Broadcast(operand, shape);
  Shape kept = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) kept[axis] = (axes >> axis & 1U) != 0 ? 1 : shape[axis];
  const Values offsets = OffsetsAlong(shape, axes).values;
  Arrays results(3, {kept, {}});
  for (int64_t output = 0; output < SizeOf(kept); ++output) {
    const int64_t count = SizeOf(shape) / SizeOf(kept);
    Values keys;
    Values element;
    Value present = 0;
    for (int64_t i = 0; i < count; ++i) {
      element = ValuesAt(operands, static_cast<int64_t>(offsets[output * count + i]));
      keys.insert(std::upper_bound(keys.begin(), keys.end(), element[0]), element[0]);
      present += (element.size() > 2 ? element[1] >= 0 : element[0] != gap) ? 1 : 0;
    }
    const auto at = static_cast<int64_t>(rank({skipsGaps ? present : count, element.back()})[0]);
    results[0].values.push_back(keys[at]);
    results[1].values.push_back(keys[std::min(at + 1, count - 1)]);
    results[2].values.push_back(present);
  }
  return results;
}

/// The operands are the elements, and then the initial carry.
inline Arrays Scan(const Shape& shape, int64_t axis, Arrays operands, bool isReversed, bool isExclusive,
                   const Values& identity, Function advance, Function finish) {
  for (Array& operand : operands) operand = Broadcast(operand, shape);
  const Values offsets = OffsetsAlong(shape, 1U << axis).values;
  Arrays results(finish(Values(operands.size(), 1)).size(), {shape, Values(offsets.size())});
  Values carry;
  for (int64_t i = 0; i < SizeOf(shape); ++i) {
    const auto at = static_cast<int64_t>(offsets[isReversed ? SizeOf(shape) - 1 - i : i]);
    Values element = ValuesAt(operands, at);
    if (i % shape[axis] == 0) carry.assign(element.begin() + static_cast<ptrdiff_t>(identity.size()), element.end());
    element.resize(identity.size());
    const Values found = finish(Joined(carry, isExclusive ? identity : element));
    for (size_t k = 0; k < found.size(); ++k) results[k].values[at] = found[k];
    carry = advance(Joined(carry, element));
  }
  return results;
}

}  // namespace tilefold::reference
