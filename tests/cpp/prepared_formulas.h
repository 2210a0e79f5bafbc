#pragma once

#include <string>
#include <vector>

#include "tilefold/tilefold.h"

namespace tilefold {

struct NamedFormula {
  std::string name;
  Tensor (*body)(const Tensor& matrix);
};

/// Between them, they use every kind of runner.
inline std::vector<NamedFormula> formulas_to_prepare() {
  using X = const Tensor&;
  return {
      {"softmax", [](X x) { return softmax(x); }},
      {"layer_norm", [](X x) { return layer_norm(x); }},
      {"sum", [](X x) { return sum(x); }},
      {"column_var", [](X x) { return var(x, {.axis = 0}); }},
      {"centred_columns", [](X x) { return x - mean(x, {.axis = 0}); }},
      {"transposed", [](X x) { return transpose(x) * 2; }},
      {"product", [](X x) { return matmul(transpose(x(Interval{0, 40}, Interval{0, 40})), x[{0, 40}]); }},
      {"cumsum", [](X x) { return cumsum(x); }},
      {"recurrence", [](X x) { return linear_recurrence(tanh(x), x, {.axis = 0}); }},
      {"decaying_var", [](X x) { return decaying(Summary::Var, x, 0.25); }},
      {"column_window", [](X x) { return moving(Summary::Std, x, 2, {.axis = 0}); }},
      {"window", [](X x) { return moving(Summary::Mean, x, 2); }},
      {"groups", [](X x) { return bincount(astype(ravel(x > 0), DType::Int64), 2, ravel(x)); }},
      {"gather", [](X x) { return x[argmax(x, {.axis = 0})[{0, 2}]]; }},
      {"many_operands",
       [](X x) {
         Tensor total = 0;
         for (int i = 0; i < 12; ++i) total += roll(x, i, 0);
         return total;
       }},
      {"median", [](X x) { return median(x); }},
      {"row_quantile", [](X x) { return quantile(x, 0.3, {.axis = 1}); }},
      {"moving_median", [](X x) { return moving(Summary::Median, x, 2); }},
      {"argsort", [](X x) { return argsort(ravel(x)); }},
      {"top_k", [](X x) { return top_k(ravel(x), 2).first; }},
  };
}

}  // namespace tilefold
