#include <algorithm>

#include "kernel/kernel.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

using DTypes = std::vector<DType>;

template <class T>
const T& item(const std::vector<T>& items, int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(items)) fail<InternalError>("there is no {} {}", what, index);
  return items[index];
}

void expect_dtype(std::string_view what, DType found, DType expected) {
  if (found != expected) fail<InternalError>("{} is {}; expected {}", what, name_of(found), name_of(expected));
}

void verify_operand(const Kernel& kernel, const Operand& operand) {
  for (const int64_t axis : operand.map.axes) {
    if (axis < 0 || axis >= kernel.rank || std::ranges::count(operand.map.axes, axis) > 1) {
      fail<InternalError>("{} has the indexing map {}", operand.name, operand.map.to_string());
    }
  }
  if (!operand.producer) return;
  operand.producer->verify();
  const Operand& produced = operand.producer->operands.back();
  if (operand.is_output || produced.map.axes.size() != operand.map.axes.size()) {
    fail<InternalError>("{} is not what its producer makes", operand.name);
  }
  expect_dtype(operand.name, operand.dtype, produced.dtype);
}

DType dtype_of_source(const Kernel& kernel, const Source& source, const DTypes& states) {
  switch (source.kind) {
    case Source::Kind::Operand: {
      const Operand& operand = item(kernel.operands, source.index, "operand");
      if (operand.is_output) fail<InternalError>("the output {} is loaded", operand.name);
      return operand.dtype;
    }
    case Source::Kind::State: return item(states, source.index, "state");
    case Source::Kind::Count: return DType::Int64;
  }
  unreachable();
}

void verify_fold(const Fold& fold, const DTypes& values) {
  fold.reducer.verify();
  if (fold.elements.size() != fold.reducer.elements.size()) {
    fail<InternalError>("{} takes {} elements", fold.reducer.name, fold.reducer.elements.size());
  }
  for (size_t i = 0; i < fold.elements.size(); ++i) {
    expect_dtype("a folded value", item(values, fold.elements[i], "value"), fold.reducer.elements[i]);
  }
  if (fold.mask) expect_dtype("a mask", item(values, *fold.mask, "value"), DType::Bool);
}

void verify_sweep(const Kernel& kernel, const Sweep& sweep, const DTypes& states) {
  sweep.body.verify();
  if (sweep.sources.size() != sweep.body.params.size()) fail<InternalError>("a body's parameters lack sources");
  for (size_t i = 0; i < sweep.sources.size(); ++i) {
    expect_dtype("a parameter", sweep.body.params[i], dtype_of_source(kernel, sweep.sources[i], states));
  }
  const DTypes values = sweep.body.result_dtypes();
  if (sweep.domain == Domain::Outputs && !sweep.folds.empty()) fail<InternalError>("a sweep over outputs folds");
  for (const Fold& fold : sweep.folds) verify_fold(fold, values);
  for (const Check& check : sweep.checks) expect_dtype("a check", item(values, check.value, "value"), DType::Bool);
  for (const Store& store : sweep.stores) {
    const Operand& operand = item(kernel.operands, store.operand, "operand");
    if (!operand.is_output) fail<InternalError>("the input {} is stored to", operand.name);
    expect_dtype("a stored value", item(values, store.value, "value"), operand.dtype);
  }
}

void verify_parts(const Kernel& kernel) {
  if (kernel.rank < 0 || kernel.rank > kMaxRank || (kernel.reduced >> kernel.rank).any()) {
    fail<InternalError>("a reduced axis is out of range");
  }
  if (kernel.operands.empty() || !kernel.operands.back().is_output ||
      !std::ranges::is_sorted(kernel.operands, {}, &Operand::is_output)) {
    fail<InternalError>("the operands are not inputs followed by outputs");
  }
  for (const Operand& operand : kernel.operands) verify_operand(kernel, operand);

  DTypes states;
  std::vector<int64_t> store_counts(kernel.operands.size());
  for (const Sweep& sweep : kernel.sweeps) {
    verify_sweep(kernel, sweep, states);
    states = concat(states, sweep.state_dtypes());
    for (const Store& store : sweep.stores) ++store_counts[store.operand];
  }
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    if (kernel.operands[i].is_output && store_counts[i] != 1) {
      fail<InternalError>("the output {} is stored {} times", kernel.operands[i].name, store_counts[i]);
    }
  }
}

}  // namespace

void Kernel::verify() const {
  try {
    verify_parts(*this);
  } catch (const InternalError& error) {
    fail<InternalError>("{}, in\n{}", error.what(), to_string());
  }
}

}  // namespace tilefold
