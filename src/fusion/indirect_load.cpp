#include "fusion/indirect_load.h"

#include <algorithm>

#include "scalar/promotion.h"
#include "shape/memory.h"

namespace tilefold {
namespace {

Value with_bytes_reversed(Value bits) {
  const auto width = static_cast<int>(8 * bytes_of(bits.dtype));
  Value reversed = bits.like(0);
  for (int shift = 0; shift < width; shift += 8) reversed = reversed | (((bits >> shift) & 255) << (width - 8 - shift));
  return reversed;
}

}  // namespace

bool is_indirect(const Operand& load, int64_t rank) {
  return std::ranges::any_of(load.stride_bytes.begin() + rank, load.stride_bytes.end(), std::identity());
}

Operand without_jumps(Operand load, int64_t rank) {
  if (load.stride_bytes.size() > rank)
    load.set_layout(load.offset_bytes, Dims(std::span(load.stride_bytes.data(), rank)));
  return load;
}

IndirectLoad::IndirectLoad(const Operand& load, std::span<const Buffer> buffers, int64_t rank,
                           const std::function<Value(const Operand&)>& take)
    : load_(load) {
  const auto address = [&](int64_t buffer, int64_t offset, const Dims& strides) {
    return take({.buffer = buffer,
                 .dtype = DType::Int64,
                 .offset_bytes = offset,
                 .stride_bytes = strides,
                 .is_address = buffer != Operand::kIndex});
  };
  const Dims fixed = std::span<const int64_t>(std::vector<int64_t>(rank));
  start_ = address(load.buffer, load.offset_bytes, without_jumps(load, rank).stride_bytes);
  for (int64_t jump = rank; jump < load.stride_bytes.size(); ++jump) {
    const int64_t stride = load.stride_bytes[jump];
    // Vectors shift much sooner than they multiply.
    const bool is_constant = stride == 0 || stride == (load.has_buffer() ? bytes_of(load.dtype) : 1);
    strides_.push_back(is_constant ? start_.like(static_cast<double>(stride))
                                   : address(Operand::kIndex, stride, fixed));
  }
  if (!load.has_buffer()) return;
  const auto [first, end] = bounds_of(View(nullptr, buffers[load.buffer].spec));
  bounds_ = {address(load.buffer, first, fixed), address(load.buffer, end - bytes_of(load.dtype), fixed)};
}

Value IndirectLoad::at(const Values& indices) const {
  Value address = start_;
  for (size_t jump = 0; jump < indices.size(); ++jump) {
    if (strides_[jump].constant() != Number{DType::Int64, 0}) address = address + indices[jump] * strides_[jump];
  }
  if (bounds_.empty()) return address;
  const Values operands = {address, bounds_[0], bounds_[1]};
  if (!load_.byte_swapped || bytes_of(load_.dtype) == 1) return address.builder->apply(Op::Load, operands, load_.dtype);
  const Value bits = address.builder->apply(Op::Load, operands, integer_dtype(false, bytes_of(load_.dtype)));
  return bitcast(with_bytes_reversed(bits), load_.dtype);
}

}  // namespace tilefold
