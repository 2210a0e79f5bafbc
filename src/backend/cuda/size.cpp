#include "backend/cuda/size.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/source/open_shapes.h"
#include "support/arithmetic.h"

namespace tilefold::cuda {

Size::Size(const Extent& extent) : hint_(extent.hint()) {
  if (extent.is_number()) return;
  formula_ = std::make_shared<const std::string>(extent_text(extent));
  is_sum_ = extent.terms().size() > 1;
}

Size::Size(int64_t hint, std::string formula)
    : hint_(hint), formula_(std::make_shared<const std::string>(std::move(formula))) {}

Size operator+(const Size& a, const Size& b) {
  if (a.is_known() && b.is_known()) return a.hint_ + b.hint_;
  if (a.is(0) || b.is(0)) return a.is(0) ? b : a;
  Size sum(a.hint_ + b.hint_, a.text() + " + " + b.text());
  sum.is_sum_ = true;
  return sum;
}

Size operator*(const Size& a, const Size& b) {
  const int64_t hint = checked_mul(a.hint_, b.hint_);
  if ((a.is_known() && b.is_known()) || a.is(0) || b.is(0)) return hint;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return {hint, a.as_factor() + " * " + b.as_factor()};
}

Size divided_up(const Size& size, int64_t divisor) {
  const int64_t hint = ceil_div(size.hint(), divisor);
  if (size.is_known()) return hint;
  return divisor == 1 ? size : Size(hint, fmt::format("gpu::ceil_div({}, {})", size.text(), divisor));
}

Size at_least_one(const Size& size) {
  const int64_t hint = std::max<int64_t>(size.hint(), 1);
  return size.is_known() ? hint : Size(hint, fmt::format("gpu::at_least_one({})", size.text()));
}

Size at_most_one(const Size& size) {
  const int64_t hint = std::min<int64_t>(size.hint(), 1);
  return size.is_known() ? hint : Size(hint, fmt::format("gpu::at_most_one({})", size.text()));
}

}  // namespace tilefold::cuda
