#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "scalar/op.h"
#include "tilefold/dtype.h"

namespace tilefold {

struct Instruction {
  std::span<const int> operands() const { return {slots.data(), static_cast<size_t>(info_of(op).arity)}; }
  auto operator<=>(const Instruction&) const = default;

  Op op = Op::Constant;
  DType dtype = DType::Bool;
  std::array<int, 3> slots = {};  ///< The operands, as indices of earlier instructions. Unused slots are 0.
  uint64_t immediate = 0;         ///< A Param's position or a Constant's bits.
};

/// Straight-line scalar code in SSA form, with no side effects. Back ends run it once per lane.
struct Function {
  bool operator==(const Function&) const = default;
  std::vector<DType> result_dtypes() const;
  /// Whether any result depends on the parameter.
  bool reads(int64_t param) const;
  bool uses(Op op) const;
  /// A copy that computes only the results with these indices. It keeps all the parameters.
  Function with_results(const std::vector<int64_t>& indices) const;
  /// An estimate of the time that it takes, where an addition costs 1.
  int64_t cost() const;
  /// Throws an InternalError unless every operand is defined before its use and every type rule holds.
  void verify() const;
  std::string to_string() const;

  std::vector<DType> params;
  std::vector<Instruction> instructions;
  std::vector<int> results;
};

}  // namespace tilefold
