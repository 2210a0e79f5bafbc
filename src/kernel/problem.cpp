#include "kernel/problem.h"

#include <algorithm>

#include "layout/memory.h"

namespace tilefold {
namespace {

std::vector<Dims> strides_within(const Kernel& kernel, Domain domain, std::span<const Spec> operands) {
  std::vector<Dims> strides;
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    const bool takes_part = std::ranges::any_of(
        kernel.sweeps, [&](const Sweep& sweep) { return sweep.domain == domain && sweep.touches(i); });
    strides.push_back((takes_part ? kernel.operands[i].map : IndexingMap()).strides_in(operands[i], kernel.rank));
  }
  return strides;
}

}  // namespace

Spec natural_output(const Kernel& kernel, const Operand& output, const Dims& shape, std::span<const Spec> inputs) {
  Dims kept = shape;
  for (const int64_t axis : list_of(kernel.reduced)) kept[axis] = 1;
  Dims order;
  for (const int64_t axis : memory_order(shape, strides_within(kernel, Domain::Elements, inputs))) {
    const auto* dimension = std::ranges::find(output.map.axes, axis);
    if (dimension != output.map.axes.end()) order.push_back(dimension - output.map.axes.begin());
  }
  Spec spec = dense_in_order(output.dtype, output.map.shape_in(kept), order);
  spec.byte_swapped = output.byte_swapped;
  return spec;
}

Problem bind_kernel(std::shared_ptr<const Kernel> kernel, const Dims& shape, std::span<const Spec> operands,
                    std::optional<int64_t> leaf_steps) {
  Layout layout = canonicalize({.shape = shape,
                                .reduced = kernel->reduced,
                                .element_strides = strides_within(*kernel, Domain::Elements, operands),
                                .output_strides = strides_within(*kernel, Domain::Outputs, operands),
                                .tracks_position = std::ranges::any_of(kernel->sweeps, &Sweep::reads_position)});
  const Order order = choose_order(*kernel, layout, leaf_steps);
  return {std::move(kernel), std::move(layout), order};
}

}  // namespace tilefold
