#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"
#include "support/text.h"

namespace tilefold {

enum class Dialect : uint8_t {
  Host,  ///< A half is held as a float, and the maths functions are the C library's.
  Cuda,  ///< A half is held as its bits, and the maths functions are ours, which the caller defines.
};

/// The name of a function to call for an instruction, in place of the usual expression, or an empty string.
using Substitute = std::string_view (*)(const Instruction&);

/// The type that holds a value of the dtype in emitted C++.
std::string_view c_type(DType dtype, Dialect dialect = Dialect::Host);

/// An expression that has the number's value exactly.
std::string c_literal(Number number, Dialect dialect = Dialect::Host);

/// The name of one of our maths functions, such as `exp_f32`.
std::string maths_name(Op op, DType dtype);

/// Quotes any bytes as a string literal in ASCII.
std::string c_string(std::string_view text);

/// Writes a function as C++ statements that need device/scalars.h. Returns an expression for each result.
/// For `a * b + 1` on floats, with the arguments "a" and "b", it returns "v1" after writing
///
///   const float v0 = a * b;
///   const float v1 = v0 + 1.0f;
std::vector<std::string> print_c(const Function& function, const std::vector<std::string>& arguments, TextWriter& out,
                                 Dialect dialect = Dialect::Host, Substitute substitute = nullptr);

}  // namespace tilefold
