#pragma once

#include <span>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"

namespace tilefold {

using Numbers = std::vector<Number>;

/// Computes one instruction. This defines the meaning of every Op but Param. Operands past its arity are ignored.
Number evaluate(const Instruction& instruction, const std::array<Number, 3>& operands);

/// Computes the value of each of a function's instructions.
void evaluate_all(const Function& function, std::span<const Number> arguments, std::span<Number> values);

/// As `evaluate(function, arguments)[0]`, without the heap during a prepared call.
Number first_result(const Function& function, std::span<const Number> arguments);

/// Runs a function on one set of arguments.
Numbers evaluate(const Function& function, std::span<const Number> arguments);

}  // namespace tilefold
