#pragma once

#include <memory>
#include <span>

#include "kernel/kernel.h"
#include "kernel/order.h"
#include "layout/canonical.h"

namespace tilefold {

/// A kernel bound to extents and strides: what is to be computed, down to the bits, but not yet how.
struct Problem {
  std::shared_ptr<const Kernel> kernel;
  Layout layout;
  Order order;
};

/// The output that a kernel would rather write: dense, with its axes in the order of the inputs'.
Spec natural_output(const Kernel& kernel, const Operand& output, const Dims& shape, std::span<const Spec> inputs);

/// `operands` has one entry for each of the kernel's, and every entry broadcasts to `shape`.
Problem bind_kernel(std::shared_ptr<const Kernel> kernel, const Dims& shape, std::span<const Spec> operands,
                    std::optional<int64_t> leaf_steps = {});

}  // namespace tilefold
