#include "kernel/kernel.h"

#include <algorithm>

#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

std::string describe(const Source& source) {
  switch (source.kind) {
    case Source::Kind::Operand: return fmt::format("operand {}", source.index);
    case Source::Kind::State: return fmt::format("state {}", source.index);
    case Source::Kind::Count: return "count";
  }
  unreachable();
}

std::string result_reference(int64_t place) { return fmt::format("#{}", place); }

}  // namespace

bool Sweep::loads(int64_t operand) const {
  return std::ranges::count(sources, Source{Source::Kind::Operand, operand}) > 0;
}

bool Sweep::touches(int64_t operand) const {
  return loads(operand) || std::ranges::count(stores, operand, &Store::operand) > 0;
}

std::vector<DType> Sweep::state_dtypes() const {
  std::vector<DType> dtypes;
  for (const Fold& fold : folds) dtypes = concat(dtypes, fold.reducer.monoid.dtypes());
  return dtypes;
}

bool Sweep::reads_position() const {
  return std::ranges::any_of(folds, [](const Fold& fold) { return fold.reducer.reads_position(); });
}

std::string Sweep::to_string() const {
  TextWriter out;
  out.block(domain == Domain::Elements ? "sweep over elements" : "sweep over outputs", [&] {
    out.line("load {}", comma_separated(sources, describe));
    out.line("body {}", body.to_string());
    for (const Fold& fold : folds) {
      out.line("fold {}{} with {}", comma_separated(fold.elements, result_reference),
               fold.mask ? " where " + result_reference(*fold.mask) : "", fold.reducer.to_string());
    }
    for (const Check& check : checks) out.line("check {} or \"{}\"", result_reference(check.value), check.message);
    for (const Store& store : stores) out.line("store {} to operand {}", result_reference(store.value), store.operand);
  });
  return out.text();
}

std::string Kernel::to_string() const {
  TextWriter out;
  out.block(fmt::format("kernel {} over {} axes, reducing {}", name, rank, tuple_text(list_of(reduced))), [&] {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Operand& operand = operands[i];
      out.line("operand {}: {} {}{} {}{}{}", i, operand.is_output ? "out" : "in",
               operand.byte_swapped ? "swapped " : "", name_of(operand.dtype), operand.name, operand.map.to_string(),
               operand.producer ? " from " + operand.producer->to_string() : "");
    }
    for (const Sweep& sweep : sweeps) out.lines(sweep.to_string());
  });
  return out.text();
}

FoldThenStore FoldThenStore::of(const Kernel& kernel) {
  const std::vector<Sweep>& sweeps = kernel.sweeps;
  const bool is_nested = std::ranges::any_of(kernel.operands, [](const Operand& o) { return o.producer != nullptr; });
  if (is_nested || sweeps.size() != 2 || sweeps[0].domain != Domain::Elements || sweeps[0].folds.empty() ||
      !sweeps[0].stores.empty() || !sweeps[0].checks.empty() || sweeps[1].domain != Domain::Outputs) {
    fail<InternalError>("expected one sweep that folds and one that stores:\n{}", kernel.to_string());
  }
  return {sweeps[0], sweeps[1]};
}

}  // namespace tilefold
