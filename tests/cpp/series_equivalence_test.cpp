// Windows and groups on the cpu back end against the interpreter, bit for bit, on arrays that end at a guard page.

#include <gtest/gtest.h>

#include <map>

#include "random_arrays.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// The same seed gives the same formula, in every trace.
class SeriesFormula {
 public:
  /// The operands are two arrays of this shape, and one that broadcasts to it.
  SeriesFormula(uint64_t seed, const Dims& shape, const Tensors& operands)
      : random_(seed),
        shape_(shape),
        x_(operands[0]),
        y_(operands[1]),
        part_(operands[2]),
        axis_(random_.one_in(2) ? std::ranges::max_element(shape) - shape.begin() : random_.between(0, x_.rank() - 1)) {
  }

  Tensors windows() {
    const int64_t length = random_.between(1, std::min(shape_[axis_], random_.among<int64_t>({18, 70, 70, 400})));
    const Tensor window(length);
    BasicMoveArgs<Tensor, Tensor> args{.axis = axis_, .center = random_.one_in(3)};
    if (!random_.one_in(4)) args.min_count = Tensor(random_.between(1, (length + 1) / 2));
    if (random_.one_in(6)) args.where = part_ > 0;
    switch (random_.between(0, 7)) {
      case 0: {
        const Combine affine = [](const Tensors& a, const Tensors& b) {
          return Tensors{a[0] * b[0], a[1] * b[0] + b[1]};
        };
        return move_reduce(affine, {sin(x_), y_}, {Tensor(1), Tensor(0)}, window,
                           {.axis = axis_, .center = args.center});
      }
      case 1: return {(y_ - moving(Summary::Mean, x_, window, args)) / moving(Summary::Std, x_, window, args) + part_};
      case 2: return {moving(Summary::Max, x_ * part_, window, args), moving(Summary::Sum, y_, window, args)};
      default: return {moving(any_summary(), x_, window, args)};
    }
  }

  Tensors groups() {
    const auto count = random_.among<int64_t>({1, 2, 3, 12, 70});
    Dims spanned = {axis_};
    if (x_.rank() > 1 && random_.one_in(3)) spanned.push_back((axis_ + 1) % x_.rank());
    Tensor labels = arange(x_.extent(axis_));
    if (spanned.size() > 1) labels = expand_dims(labels, 1) * 5 + arange(x_.extent(spanned[1]));
    labels = (labels * labels / 7 + labels) % (count + 1) - 1;
    labels = astype(labels, random_.among({DType::Int8, DType::Int32, DType::Int64}));
    BasicGroupArgs<Tensor, Tensor> args{.num_groups = count, .axis = spanned};
    if (random_.one_in(6)) args.where = part_ > 0;
    if (random_.one_in(4))
      return {grouped(Summary::Mean, x_ * part_, labels, args) + grouped(Summary::Count, y_, labels, args)};
    const Summary summary = any_summary();
    // An empty group of integers has no extreme.
    return {grouped(summary, summary == Summary::Min || summary == Summary::Max ? x_ * 0.5 : x_, labels, args)};
  }

 private:
  Summary any_summary() { return static_cast<Summary>(random_.between(0, 6)); }

  Random random_;
  Dims shape_;
  Tensor x_;
  Tensor y_;
  Tensor part_;
  int64_t axis_;
};

void expect_the_interpreters_bits(Tensors (SeriesFormula::*write)(), int64_t long_elements,
                                  const std::vector<std::string>& loop_forms) {
  const auto [first, count] = seeds_to_test(80);
  std::map<std::string, int64_t> seen;
  LoopFormCounts loops;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    Dims shape;
    while (shape.empty() || std::ranges::count(shape, 0) > 0) shape = random_shape(random, 1500);
    if (random.one_in(7)) shape = {random.between(1, 2), long_elements + random.between(0, 99)};
    std::vector<Array> arrays = random_operands(random, shape);
    const std::vector<Argument> arguments(arrays.begin(), arrays.end());
    SCOPED_TRACE(
        fmt::format("seed {}: {}; {}; {}", seed, describe(arrays[0]), describe(arrays[1]), describe(arrays[2])));

    const DynamicFused fused([&](const Tensors& operands) { return (SeriesFormula(~seed, shape, operands).*write)(); });
    const ScopedOptions oracle({.backend = Backend::Interp});
    const std::vector<Array> results = fused(arguments);
    std::vector<MutableView> out;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const ScopedOptions tiling(random_tiling(random));
      ASSERT_EQ(bits_of_all(fused(arguments, out)), bits_of_all(results));
      for (const KernelPlan& plan : fused.explain(arguments)) {
        ++seen[plan.template_name];
        loops.add(plan);
      }
      for (size_t i = 0; attempt == 1 && i < results.size(); ++i) {
        out.push_back(arrays.emplace_back(
            guarded_array(random_layout(random, results[i].dtype, results[i].shape, false), random.one_in(2))));
      }
    }
  }
  for (const char* form : {"base", "group"}) EXPECT_GE(seen[form], count / 20) << form;
  EXPECT_EQ(loops.rarer_than(count / 40, loop_forms), std::vector<std::string>());
}

TEST(CpuSeriesEquivalence, WindowsGiveTheInterpretersBitsOnAnyTiling) {
  expect_the_interpreters_bits(&SeriesFormula::windows, 3000, {"across runs", "transposed"});
}

TEST(CpuSeriesEquivalence, GroupsGiveTheInterpretersBitsOnAnyTiling) {
  expect_the_interpreters_bits(&SeriesFormula::groups, 33'000, {"across runs", "transposed", "one run"});
}

}  // namespace
}  // namespace tilefold
