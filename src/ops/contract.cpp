// Sums of products over a shared axis.

#include "graph/shape_rules.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

/// NumPy's `matmul`.
struct Contract {
  static constexpr std::string_view kName = "matmul";

  /// Counted from the end of the products' shape.
  int64_t summed_axis() const { return b.rank() == 1 ? -1 : -2; }

  TensorType infer() const {
    Dims left = shape_of(a);
    Dims right = shape_of(b);
    if (b.rank() > 1) left.push_back(1);
    if (b.rank() > 1 && a.rank() > 1) {
      right.push_back(right[b.rank() - 1]);
      right[b.rank() - 1] = std::exchange(right[b.rank() - 2], 1);
    }
    const Dims products = broadcast_shapes(left, right);
    const AxisSet summed = AxisSet().set(products.size() + summed_axis());
    return {common_dtype({a, b}), without_axes(reduced_shape(products, summed, {}), summed)};
  }

  Tensor spell_out() const {
    const Tensor left = b.rank() == 1 ? a : expand_dims(a, -1);
    const Tensor products = left * (a.rank() == 1 || b.rank() == 1 ? b : expand_dims(b, -3));
    const std::optional<DType> dtype = is_float(products.dtype()) ? std::nullopt : std::optional(products.dtype());
    return sum(products, {.axis = summed_axis(), .dtype = dtype});
  }

  Tensor a;
  Tensor b;
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) throw ValueError("an operand of matmul has no dimensions");
  const Tensor rows = b.extent(b.rank() == 1 ? 0 : -2);
  require(a.extent(-1) == rows, "is the inner extent of matmul's second operand, and not of its first", rows);
  return record(Contract{a, b});
}

}  // namespace tilefold
