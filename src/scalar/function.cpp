#include "scalar/function.h"

#include <algorithm>

#include "scalar/builder.h"
#include "scalar/number.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

std::vector<DType> Function::result_dtypes() const {
  std::vector<DType> dtypes;
  dtypes.reserve(results.size());
  for (const int result : results) dtypes.push_back(instructions[result].dtype);
  return dtypes;
}

bool Function::reads(int64_t param) const {
  return std::ranges::any_of(instructions, [&](const Instruction& instruction) {
    return instruction.op == Op::Param && static_cast<int64_t>(instruction.immediate) == param;
  });
}

bool Function::uses(Op op) const { return std::ranges::count(instructions, op, &Instruction::op) > 0; }

Function Function::with_results(const std::vector<int64_t>& indices) const {
  Builder builder;
  const Values all = builder.call(*this, builder.params(params));
  Values kept;
  for (const int64_t index : indices) kept.push_back(all[index]);
  return builder.finish(kept);
}

int64_t Function::cost() const {
  int64_t total = 0;
  for (const Instruction& instruction : instructions) total += info_of(instruction.op).cost;
  return total;
}

void Function::verify() const {
  for (int at = 0; at < std::ssize(instructions); ++at) {
    const Instruction& instruction = instructions[at];
    std::vector<DType> operands;
    for (const int operand : instruction.operands()) {
      if (operand < 0 || operand >= at) fail<InternalError>("%{} uses %{} before its definition", at, operand);
      operands.push_back(instructions[operand].dtype);
    }
    DType dtype = result_dtype(instruction.op, operands, instruction.dtype);
    if (instruction.op == Op::Param) {
      if (instruction.immediate >= params.size()) fail<InternalError>("%{} reads a missing parameter", at);
      dtype = params[instruction.immediate];
    }
    if (dtype != instruction.dtype) {
      fail<InternalError>("%{} is {}, but is declared {}", at, name_of(dtype), name_of(instruction.dtype));
    }
  }
  for (const int result : results) {
    if (result < 0 || result >= std::ssize(instructions)) fail<InternalError>("result %{} is not defined", result);
  }
}

std::string Function::to_string() const {
  const auto reference = [](int value) { return fmt::format("%{}", value); };
  TextWriter out;
  out.block(fmt::format("({})", comma_separated(params, name_of)), [&] {
    for (int at = 0; at < std::ssize(instructions); ++at) {
      const Instruction& instruction = instructions[at];
      std::string operands = comma_separated(instruction.operands(), reference);
      if (instruction.op == Op::Param) operands = std::to_string(instruction.immediate);
      if (instruction.op == Op::Constant) operands = Number{instruction.dtype, instruction.immediate}.to_string();
      out.line("%{}: {} = {} {}", at, name_of(instruction.dtype), info_of(instruction.op).name, operands);
    }
    out.line("return {}", comma_separated(results, reference));
  });
  return out.text();
}

}  // namespace tilefold
