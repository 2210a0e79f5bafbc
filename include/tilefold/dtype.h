#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <variant>

#include "tilefold/export.h"

namespace tilefold {

enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

enum class DTypeKind : uint8_t { Bool, Signed, Unsigned, Float };

struct DTypeInfo {
  std::string_view name;  ///< As NumPy spells it.
  DTypeKind kind;
  int64_t bytes;
};

/// One row per DType, in its order.
inline constexpr std::array<DTypeInfo, 13> kDTypes = {{
    {"bool", DTypeKind::Bool, 1},
    {"int8", DTypeKind::Signed, 1},
    {"int16", DTypeKind::Signed, 2},
    {"int32", DTypeKind::Signed, 4},
    {"int64", DTypeKind::Signed, 8},
    {"uint8", DTypeKind::Unsigned, 1},
    {"uint16", DTypeKind::Unsigned, 2},
    {"uint32", DTypeKind::Unsigned, 4},
    {"uint64", DTypeKind::Unsigned, 8},
    {"float16", DTypeKind::Float, 2},
    {"bfloat16", DTypeKind::Float, 2},
    {"float32", DTypeKind::Float, 4},
    {"float64", DTypeKind::Float, 8},
}};

constexpr std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }
constexpr DTypeKind kind_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].kind; }
constexpr int64_t bytes_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].bytes; }

/// The integer dtype of 1, 2, 4 or 8 bytes.
constexpr DType integer_dtype(bool is_signed, int64_t bytes) {
  const DType narrowest = is_signed ? DType::Int8 : DType::UInt8;
  return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(static_cast<uint64_t>(bytes)));
}

/// The C++ types that have a dtype. Half-precision data is described by naming its DType.
template <class T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::same_as<std::remove_cv_t<T>, bool>) {
    return DType::Bool;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else {
    return integer_dtype(std::is_signed_v<T>, sizeof(T));
  }
}

/// A number given as an argument.
using Scalar = std::variant<int64_t, uint64_t, double>;

/// An integer becomes a uint64 only if no int64 holds it.
template <Element T>
constexpr Scalar to_scalar(T number) {
  if constexpr (std::floating_point<T>) {
    return static_cast<double>(number);
  } else {
    const auto as_signed = static_cast<int64_t>(number);
    return std::is_signed_v<T> || as_signed >= 0 ? Scalar(as_signed) : Scalar(static_cast<uint64_t>(number));
  }
}

}  // namespace tilefold
