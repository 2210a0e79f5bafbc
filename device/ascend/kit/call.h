// The arguments of one call of an operator, as its host code sees them, and their validation.

#pragma once

#include <stdint.h>
#include <stdio.h>

#include <initializer_list>

namespace tilefold::kit {

constexpr int32_t MAX_RANK = 32;
/// A copy's strides have 40 bits.
constexpr int64_t MAX_BYTES = int64_t{1} << 40;
/// An extent that shape inference does not know yet.
constexpr int64_t UNKNOWN = -1;

enum class DType : uint8_t {
  BOOL,
  INT8,
  INT16,
  INT32,
  INT64,
  UINT8,
  UINT16,
  UINT32,
  UINT64,
  FLOAT16,
  BFLOAT16,
  FLOAT32,
  OTHER
};

inline const char* NameOf(DType dtype) {
  const char* const names[] = {"bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
                               "uint32", "uint64", "float16", "bfloat16", "float32", "another"};
  return names[static_cast<int>(dtype)];
}

inline int64_t BytesOf(DType dtype) {
  const int64_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return bytes[static_cast<int>(dtype)];
}

/// A string in a fixed buffer, which is truncated if it grows too long.
struct Text {
  Text& operator<<(const char* more) {
    while (*more != '\0' && length + 1 < sizeof(chars)) chars[length++] = *more++;
    return *this;
  }
  Text& operator<<(int64_t number) {
    char digits[24];
    snprintf(digits, sizeof(digits), "%lld", static_cast<long long>(number));
    return *this << digits;
  }

  char chars[400] = {};
  size_t length = 0;
};

/// Extents or strides.
struct Dims {
  Dims() = default;
  Dims(std::initializer_list<int64_t> all) {
    for (const int64_t value : all) Add(value);
  }

  void Add(int64_t value) { values[rank++] = value; }
  int64_t operator[](int32_t axis) const { return axis < rank ? values[axis] : 1; }

  /// Saturates at MAX_BYTES. With `skipsZeros` it bounds the strides of an array that has no elements.
  int64_t Product(bool skipsZeros = false) const {
    int64_t product = 1;
    for (int32_t axis = 0; axis < rank; ++axis) {
      if (values[axis] < 0) return UNKNOWN;
      if (values[axis] == 0 && skipsZeros) continue;
      product = product > 0 && values[axis] > MAX_BYTES / product ? MAX_BYTES : product * values[axis];
    }
    return product;
  }

  Dims WithoutOnes() const {
    Dims rest;
    for (int32_t axis = 0; axis < rank; ++axis) {
      if (values[axis] != 1) rest.Add(values[axis]);
    }
    return rest;
  }

  bool MayEqual(const Dims& other) const {
    for (int32_t axis = 0; axis < rank; ++axis) {
      if (values[axis] != other[axis] && values[axis] >= 0 && other[axis] >= 0) return false;
    }
    return rank == other.rank;
  }

  int32_t rank = 0;
  int64_t values[MAX_RANK] = {};
};

inline Text& operator<<(Text& text, const Dims& dims) {
  text << "[";
  for (int32_t axis = 0; axis < dims.rank; ++axis) text << (axis > 0 ? ", " : "") << dims[axis];
  return text << "]";
}

template <class... Parts>
Text Join(const Parts&... parts) {
  Text text;
  static_cast<void>((text << ... << parts));
  return text;
}

/// Dense and row-major.
struct Tensor {
  const char* name = "";
  DType dtype = DType::OTHER;
  Dims shape = {};
  bool isAbsent = false;
};

inline Text& operator<<(Text& text, const Tensor& tensor) {
  if (tensor.isAbsent) return text << tensor.name << " absent";
  return text << tensor.name << " " << NameOf(tensor.dtype) << " " << tensor.shape;
}

struct Error {
  enum Kind : uint8_t { NONE, ARGUMENT, VALUE, SHAPE, SHAPE_DIM, DTYPE };

  Kind kind = NONE;
  const char* parameter = "";
  Text value = {};
  Text reason = {};
};

/// The first check that fails sets `error`.
struct Call {
  bool Failed() const { return error.kind != Error::NONE; }
  void Fail(const Error& found) {
    if (!Failed()) error = found;
  }

  void Require(bool holds, const char* parameter, const char* reason) {
    if (!holds) Fail({Error::ARGUMENT, parameter, {}, Join(reason)});
  }

  void RefuseDType(const Tensor& input, const char* expected) {
    Fail({Error::DTYPE, input.name, Join(NameOf(input.dtype)), Join("expected ", expected)});
  }

  void Expect(const Tensor& input, DType dtype, const Dims& shape) {
    if (input.isAbsent) return;
    if (input.dtype != dtype) RefuseDType(input, NameOf(dtype));
    if (input.shape.rank != shape.rank)
      Fail(
          {Error::SHAPE_DIM, input.name, Join(int64_t{input.shape.rank}), Join("expected rank ", int64_t{shape.rank})});
    if (!input.shape.MayEqual(shape)) Fail({Error::SHAPE, input.name, Join(input.shape), Join("expected ", shape)});
    CheckSize(input);
  }

  /// As Expect, but an input of another rank may add axes of one element, or leave them out.
  void ExpectExtents(const Tensor& input, DType dtype, const Dims& shape) {
    const bool isKnown = input.shape.Product() != UNKNOWN && shape.Product() != UNKNOWN;
    const bool isAlike = input.shape.rank != shape.rank && input.shape.WithoutOnes().MayEqual(shape.WithoutOnes());
    Expect(input, dtype, !isKnown || isAlike ? input.shape : shape);
  }

  void Set(Tensor& output, DType dtype, const Dims& shape) {
    output.dtype = dtype;
    output.shape = shape;
    CheckSize(output);
  }

  void CheckSize(const Tensor& tensor) {
    const int64_t size = tensor.shape.Product(true);
    if (size == UNKNOWN && !allowsUnknown)
      Fail({Error::SHAPE, tensor.name, Join(tensor.shape), Join("an extent is negative")});
    if (size * BytesOf(tensor.dtype) >= MAX_BYTES)
      Fail({Error::SHAPE, tensor.name, Join(tensor.shape), Join("an array must take less than 2^40 bytes")});
  }

  /// The order of the checks is that of the reduction templates: the range is tested before an axis is made positive.
  template <class T>
  void SetAxes(const T* given, int64_t count, int32_t rank, bool noopWithEmptyAxes) {
    axes = count > 0 || noopWithEmptyAxes ? 0 : static_cast<uint32_t>((uint64_t{1} << rank) - 1);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t axis = given[i];
      if (axis < -rank || axis >= rank)
        return Fail({Error::VALUE, "axes", Join(axis), Join("out of range for rank ", int64_t{rank})});
      const uint32_t bit = 1U << (axis < 0 ? axis + rank : axis);
      if ((axes & bit) != 0) return Fail({Error::VALUE, "axes", Join(axis), Join("the axis is given twice")});
      axes |= bit;
    }
  }

  // For an operator whose axes are chosen at run time: a bit for each.
  uint32_t axes = 0;
  bool keepDims = false;

  int64_t blockLength = 0;  ///< A scan's block length; 0 lets the tiling choose.
  int32_t candidate = -1;   ///< If set, every stage takes the tile at this place in the solver's ranking.
  bool allowsUnknown = false;
  Error error;
};

/// Which of a space's axes an array has.
enum class Span : uint8_t { NONE, KEPT, REDUCED, ALL };

/// The iteration space of an operator whose rank and reduced axes are chosen at run time.
struct Space {
  bool Has(Span span, int32_t axis) const { return (static_cast<uint32_t>(span) >> (axes >> axis & 1U) & 1U) != 0; }

  Dims Shape(Span span, bool keepDims = true) const {
    Dims dims;
    for (int32_t axis = 0; axis < shape.rank; ++axis) {
      if (Has(span, axis) || keepDims) dims.Add(Has(span, axis) ? shape[axis] : 1);
    }
    return dims;
  }

  Dims Strides(Span span) const {
    Dims strides = shape;
    int64_t stride = 1;
    for (int32_t axis = shape.rank; axis-- > 0;) {
      strides.values[axis] = Has(span, axis) ? stride : 0;
      if (Has(span, axis)) stride *= shape[axis];
    }
    return strides;
  }

  int64_t Count(Span span) const { return Shape(span).Product(); }

  Dims shape;
  uint32_t axes = 0;
};

}  // namespace tilefold::kit
