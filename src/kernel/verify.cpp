#include <algorithm>

#include "kernel/stage.h"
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

void verify_source(const Stage& stage, const Source& source, DType dtype, const DTypes& states) {
  if (source.kind == Source::Kind::State) expect_dtype("a parameter", dtype, item(states, source.index, "state"));
  if (source.kind != Source::Kind::Operand) return;
  const Operand& operand = item(stage.operands, source.index, "operand");
  if (operand.is_output) fail<InternalError>("the output {} is loaded", source.index);
  expect_dtype("a parameter", dtype, operand.dtype);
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

void verify_scan(const Scan& scan, const DTypes& values) {
  scan.scanner.verify();
  const std::vector<int64_t> places = concat(scan.first_carry, scan.elements);
  const DTypes& expected = scan.scanner.finish.params;
  if (places.size() != expected.size()) fail<InternalError>("{} takes {} values", scan.scanner.name, expected.size());
  for (size_t i = 0; i < places.size(); ++i)
    expect_dtype("a scanned value", item(values, places[i], "value"), expected[i]);
}

void verify_sweep(const Stage& stage, const Sweep& sweep, const DTypes& states) {
  sweep.body.verify();
  if (sweep.sources.size() != sweep.body.params.size()) fail<InternalError>("a body's parameters lack sources");
  for (size_t i = 0; i < sweep.sources.size(); ++i)
    verify_source(stage, sweep.sources[i], sweep.body.params[i], states);
  const DTypes values = sweep.body.result_dtypes();
  for (const Check& check : sweep.checks) expect_dtype("a check", item(values, check.value, "value"), DType::Bool);
  for (const Store& store : sweep.stores) {
    const Operand& operand = item(stage.operands, store.operand, "operand");
    if (!operand.is_output) fail<InternalError>("the input {} is stored to", store.operand);
    expect_dtype("a stored value", item(values, store.value, "value"), operand.dtype);
  }
}

void verify_custom(const Stage& stage, const CustomStage& call) {
  if (call.sources.size() != call.use->arguments.size()) fail<InternalError>("a body's arguments lack sources");
  for (int64_t i = 0; i < std::ssize(call.sources); ++i) {
    if (call.sources[i].kind == Source::Kind::Scalar) continue;
    const Operand& operand = item(stage.operands, call.sources[i].index, "operand");
    expect_dtype("an argument", operand.dtype, call.use->arguments[i].dtype);
    if (operand.is_output != (i >= call.use->input_count)) fail<InternalError>("argument {} goes the wrong way", i);
  }
}

void verify_kind(const Stage& stage) {
  const DTypes values = stage.elements.body.result_dtypes();
  const auto verify_folds = [&](const std::vector<Fold>& folds) {
    if (folds.empty()) fail<InternalError>("there is nothing to fold");
    for (const Fold& fold : folds) verify_fold(fold, values);
  };
  stage.visit(
      [&](const MapStage&) {
        if (stage.reduced.any()) fail<InternalError>("a map has reduced axes");
      },
      [&](const FoldStage& fold) { verify_folds(fold.folds); },
      [&](const ScatterStage& scatter) {
        verify_folds(scatter.folds);
        expect_dtype("a label", item(values, scatter.label, "value"), DType::Int64);
      },
      [&](const ScanStage& scan) { verify_scan(scan.scan, values); },
      [&](const WindowStage& window) {
        verify_scan(window.scan, values);
        if (stage.reduced.count() != 1 || stage.state_dtypes() != window.scan.scanner.monoid.dtypes())
          fail<InternalError>("a window is no scan of one axis whose results are states");
      },
      [&](const SortStage& sort) {
        const DType key = item(values, sort.key, "value");
        if (key != DType::Int32) expect_dtype("a key", key, DType::Int64);
        if (sort.label) expect_dtype("a label", item(values, *sort.label, "value"), key);
        const Function* rank = rank_function_of(sort.query);
        expect_dtype("a level", item(values, sort.level, "value"), rank != nullptr ? rank->params[1] : DType::Int64);
      },
      [&](const CustomStage& custom) { verify_custom(stage, custom); });
}

void verify_parts(const Stage& stage) {
  if ((stage.reduced >> stage.shape.size()).any()) fail<InternalError>("a reduced axis is out of range");
  if (stage.is<CustomStage>()) return verify_kind(stage);
  if (!stage.elements.stores.empty() || !stage.elements.checks.empty())
    fail<InternalError>("only the sweep over outputs may store or check");
  if (std::ssize(stage.outputs.checks) > kMaxChecks)
    fail<InternalError>("there are more checks than bits to report them");
  verify_sweep(stage, stage.elements, {});
  verify_kind(stage);
  verify_sweep(stage, stage.outputs, stage.state_dtypes());
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const Operand& operand = stage.operands[i];
    if (operand.stride_bytes.size() != stage.shape.size())
      fail<InternalError>("operand {} lacks a stride for each axis", i);
    const int64_t stores = std::ranges::count(stage.outputs.stores, i, &Store::operand);
    if (operand.is_output && stores != 1) fail<InternalError>("the output {} is stored {} times", i, stores);
  }
}

}  // namespace

void Stage::verify() const {
  try {
    verify_parts(*this);
  } catch (const InternalError& error) {
    fail<InternalError>("{}, in\n{}", error.what(), to_string());
  }
}

}  // namespace tilefold
