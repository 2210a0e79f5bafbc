// Scans on the cpu back end against the interpreter, bit for bit, on arrays that end at a guard page.

#include <gtest/gtest.h>

#include <map>

#include "random_arrays.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// The same seed gives the same formula, in every trace.
class ScanFormula {
 public:
  /// The operands are two arrays of one shape, and one that broadcasts to it.
  ScanFormula(uint64_t seed, const Tensors& operands)
      : random_(seed), x_(operands[0]), y_(operands[1]), part_(operands[2]), axis_(random_.between(0, x_.rank() - 1)) {}

  Tensors write() {
    switch (random_.between(0, 9)) {
      case 0: {
        const auto [values, indices] = with_indices(random_.among({Cumulative::Max, Cumulative::Min}), x_, options());
        return {values, indices};
      }
      case 1:
        return {
            linear_recurrence(tanh(part_), x_, {.axis = axis_, .reverse = random_.one_in(2), .initial = initial()})};
      case 2: {
        const Combine affine = [](const Tensors& a, const Tensors& b) {
          return Tensors{a[0] * b[0], a[1] * b[0] + b[1]};
        };
        return scan(affine, {sin(x_), y_}, axis_, random_.one_in(2));
      }
      case 3: return {cumsum(softmax(x_, {axis_}), {axis_}) < part_};
      case 4: return {cumsum(x_ * y_, {axis_}) / cumsum(y_, {axis_}), cummin(x_, {axis_})};
      case 5: return {max(any_scan(any_scan(x_)), {.axis = -1})};
      default: return {any_scan(x_)};
    }
  }

 private:
  std::optional<Tensor> initial() { return random_.one_in(3) ? std::optional(pick(y_, axis_, 0) > 0) : std::nullopt; }

  TensorScanArgs options() {
    TensorScanArgs args{
        .axis = axis_, .reverse = random_.one_in(3), .exclusive = random_.one_in(4), .initial = initial()};
    if (random_.one_in(5)) args.where = part_ > 0;
    if (random_.one_in(5)) args.reset = y_ > x_;
    return args;
  }

  Tensor any_scan(const Tensor& x) {
    const Cumulative kind = random_.one_in(3) ? Cumulative::Sum : static_cast<Cumulative>(random_.between(0, 6));
    if (x.rank() != x_.rank() || random_.one_in(8)) return apply(kind, x, {.reverse = random_.one_in(2)});
    return apply(kind, x, options());
  }

  Random random_;
  Tensor x_;
  Tensor y_;
  Tensor part_;
  int64_t axis_;
};

void count_scans(const std::vector<KernelPlan>& plans, std::map<std::string, int64_t>& templates,
                 LoopFormCounts& loops) {
  for (const KernelPlan& plan : plans) {
    if (!plan.block_length) continue;
    ++templates[plan.form == "resident" ? plan.form : plan.template_name];
    // Other kernels have folds and maps too, whose loops have some of the same names.
    if (plan.loop_forms.size() == 1) loops.add(plan);
  }
}

TEST(CpuScanEquivalence, GivesTheInterpretersBitsOnAnyTiling) {
  const auto [first, count] = seeds_to_test(150);
  std::map<std::string, int64_t> seen;
  LoopFormCounts loops;
  for (int64_t seed = first; seed < first + count; ++seed) {
    Random random(seed);
    // Only a costly scan of a long row is taken in stretches, and chance alone gives too few.
    Dims shape = seed % 15 == 0 ? Dims{random.between(700, 1500)} : Dims();
    while (shape.empty() || std::ranges::count(shape, 0) > 0) shape = random_shape(random, 1500);
    std::vector<Array> arrays = random_operands(random, shape);
    const std::vector<Argument> arguments(arrays.begin(), arrays.end());
    SCOPED_TRACE(
        fmt::format("seed {}: {}; {}; {}", seed, describe(arrays[0]), describe(arrays[1]), describe(arrays[2])));

    const DynamicFused fused([&](const Tensors& operands) { return ScanFormula(~seed, operands).write(); });
    const ScopedOptions oracle(
        {.backend = Backend::Interp, .leaf_steps = random.among<std::optional<int64_t>>({{}, 16, 1, 2, 3})});
    const std::vector<Array> results = fused(arguments);
    std::vector<MutableView> out;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const ScopedOptions tiling(random_tiling(random));
      ASSERT_EQ(bits_of_all(fused(arguments, out)), bits_of_all(results));
      count_scans(fused.explain(arguments), seen, loops);
      for (size_t i = 0; attempt == 1 && i < results.size(); ++i) {
        out.push_back(arrays.emplace_back(
            guarded_array(random_layout(random, results[i].dtype, results[i].shape, false), random.one_in(2))));
      }
    }
  }
  for (const char* form : {"base", "group", "resident"}) EXPECT_GE(seen[form], count / 15) << form;
  EXPECT_EQ(loops.rarer_than(count / 75, {"along rows", "in stretches", "across runs", "across runs in pieces", "split",
                                          "interleaved", "transposed"}),
            std::vector<std::string>());
}

TEST(CpuScanEquivalence, CostlyScansGiveThoseBitsOnShortAndLongRows) {
  const DynamicFused fused([](const Tensors& x) { return Tensors{logcumsumexp(x[0], {1})}; });
  Random random(1);
  LoopFormCounts loops;
  for (const int64_t length : {70, 301, 2003}) {
    const Array x = guarded_array(Spec(DType::Float32, {5, length}), true);
    fill_randomly(random, x);
    const std::vector<Argument> arguments = {x};
    const auto bits = bits_of_all(fused(arguments));
    loops.add(fused.explain(arguments)[0]);
    const ScopedOptions oracle({.backend = Backend::Interp});
    EXPECT_EQ(bits_of_all(fused(arguments)), bits) << length;
  }
  EXPECT_EQ(loops.rarer_than(1, {"in stretches", "across runs in pieces"}), std::vector<std::string>());
}

}  // namespace
}  // namespace tilefold
