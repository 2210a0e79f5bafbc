#include "kernel/fused_products.h"

#include <utility>

#include "algebra/reducers.h"
#include "scalar/builder.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// The instruction that gives this integer as a byte, if there is one.
std::optional<int> as_byte(const Function& body, int at) {
  const Instruction& own = body.instructions[at];
  if (bytes_of(own.dtype) == 1) return at;
  if (own.op != Op::Cast) return std::nullopt;
  const DType from = body.instructions[own.slots[0]].dtype;
  const bool keeps_value = bytes_of(from) == 1 && (is_signed(own.dtype) || !is_signed(from));
  return keeps_value ? std::optional(own.slots[0]) : std::nullopt;
}

/// Makes these instructions' values, converted to the reducer's dtypes, its elements.
void take_factors(Function& body, Fold& fold, Reducer reducer, std::array<int, 2> factors) {
  fold.elements = {std::ssize(body.results), std::ssize(body.results) + 1};
  Builder builder;
  const Values values = builder.replay(body, builder.params(body.params));
  Values results = results_among(values, body);
  for (const int factor : factors) results.push_back(cast(values[factor], reducer.elements[0]));
  body = builder.finish(results);
  fold.reducer = std::move(reducer);
}

}  // namespace

Stage with_fused_products(Stage stage) {
  Function& body = stage.elements.body;
  for (Fold& fold : stage.mutable_folds()) {
    const bool adds_floats = std::exchange(fold.adds_products, false);
    if (fold.reducer.kind != Reducer::Kind::Sum) continue;
    const Instruction product = body.instructions[body.results[fold.elements[0]]];
    // A factor that is the constant 1 has been folded away.
    if (product.op != Op::Mul) continue;
    if (adds_floats) take_factors(body, fold, product_sum_reducer(product.dtype), {product.slots[0], product.slots[1]});
    const DType total = fold.reducer.monoid.dtypes()[0];
    // A narrow product may wrap, which matters unless the sum wraps too.
    if (!is_integer(product.dtype) || !is_integer(total) ||
        bytes_of(product.dtype) < std::min<int64_t>(bytes_of(total), 4))
      continue;
    const std::optional<int> a = as_byte(body, product.slots[0]);
    const std::optional<int> b = as_byte(body, product.slots[1]);
    if (a && b) take_factors(body, fold, byte_product_sum_reducer(total), {*a, *b});
  }
  return stage;
}

}  // namespace tilefold
