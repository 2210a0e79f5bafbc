#include "ops/arrays/shapes.h"

#include "ops/numbers.h"
#include "ops/views.h"
#include "shape/indexing_map.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

bool holds_in_this_call(const Tensor& condition) { return guarded_value(condition).bits != 0; }

Tensor placed_at(const Tensor& x, int64_t before, int64_t rank) {
  if (rank == x.rank()) return x;
  Dims dimensions;
  for (int64_t own = -before; own < rank - before; ++own)
    dimensions.push_back(own >= 0 && own < x.rank() ? own : IndexingMap::kNone);
  return arranged(x, dimensions);
}

Tensor stretched(const Tensor& x, const Tensor& like, int64_t axis, const Tensor& length) {
  Tensors shape = extents_of(like);
  shape[axis] = length;
  return broadcast_to(x, shape);
}

Dims inverse_order(const Dims& order) {
  Dims inverse = order;
  for (int64_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

void check_is_vector(const Tensor& x, std::string_view name) {
  if (x.rank() != 1) fail<ValueError>("{} has {}; expected 1", name, counted(x.rank(), "dimension"));
}

}  // namespace tilefold
