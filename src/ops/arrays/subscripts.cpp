#include <algorithm>

#include "ops/numbers.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/indexing.h"

namespace tilefold {
namespace {

template <class Part>
bool is_a(const Subscript& subscript) {
  return std::holds_alternative<Part>(subscript.part);
}

/// As in NumPy, the dimensions of index arrays come first if anything but an integer lies between two indices.
bool are_indices_apart(std::span<const Subscript> parts) {
  const auto first = std::ranges::find_if(parts, is_a<Tensor>);
  return std::any_of(std::find_if_not(first, parts.end(), is_a<Tensor>), parts.end(), is_a<Tensor>);
}

}  // namespace

Tensors Tensor::shape() const { return extents_of(*this); }
Tensor Tensor::size() const { return element_count_of(*this, normalize_axes({}, rank())); }
Tensor Tensor::operator[](const Interval& interval) const { return (*this)(interval); }

Tensor Tensor::at(std::span<const Subscript> parts) const {
  const int64_t named = std::ranges::count_if(parts, is_a<Tensor>) + std::ranges::count_if(parts, is_a<Interval>);
  if (named > rank())
    fail<ValueError>("a subscript names {} axes, of an array of {}", named, counted(rank(), "dimension"));
  if (std::ranges::count_if(parts, is_a<Ellipsis>) > 1) throw ValueError("a subscript has more than one Ellipsis");

  Tensor view = *this;
  Indices indices{.go_first = are_indices_apart(parts)};
  int64_t axis = 0;
  for (const auto& [part] : parts) {
    if (const auto* interval = std::get_if<Interval>(&part)) {
      view = slice(view, axis++, interval->start, interval->stop, interval->step);
    } else if (const auto* index = std::get_if<Tensor>(&part)) {
      if (!is_integer(index->dtype()))
        fail<TypeError>("an index has dtype {}; expected integers. For a mask, use `where`", name_of(index->dtype()));
      if (index->is_known()) {
        view = pick(view, axis, *index);
        continue;
      }
      indices.arrays.push_back(*index);
      indices.axes.push_back(axis++);
    } else if (std::holds_alternative<NewAxis>(part)) {
      view = expand_dims(view, axis++);
    } else {
      axis += rank() - named;
    }
  }
  return indices.arrays.empty() ? view : take(view, indices);
}

}  // namespace tilefold
