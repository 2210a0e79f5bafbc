#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"
#include "support/text.h"

namespace tilefold {

/// The type that holds a value of the dtype in emitted C++. A half is held as a float.
std::string_view c_type(DType dtype);

/// An expression that has the number's value exactly.
std::string c_literal(Number number);

/// Any bytes, as a string literal in ASCII.
std::string c_string(std::string_view text);

/// Writes a function as C++ statements that need device/scalars.h. Gives an expression for each result.
std::vector<std::string> print_c(const Function& function, const std::vector<std::string>& arguments, TextWriter& out);

}  // namespace tilefold
