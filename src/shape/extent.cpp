#include "shape/extent.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {

Extent::Extent(std::vector<Monomial> terms) {
  // In descending order, the constant comes last.
  std::map<std::vector<Symbol>, int64_t, std::greater<>> collected;
  for (const Monomial& term : terms) collected[term.symbols] += term.coefficient;
  terms.clear();
  for (const auto& [symbols, coefficient] : collected) {
    if (coefficient == 0) continue;
    terms.push_back({coefficient, symbols});
    int64_t value = coefficient;
    for (const Symbol& symbol : symbols) value = checked_mul(value, symbol.hint);
    hint_ += value;
  }
  if (!terms.empty() && !terms[0].symbols.empty())
    terms_ = std::make_shared<const std::vector<Monomial>>(std::move(terms));
}

std::vector<Monomial> Extent::terms() const { return is_number() ? std::vector<Monomial>{{hint_, {}}} : *terms_; }

Monomial Extent::monomial() const {
  const std::vector<Monomial> all = terms();
  if (all.size() != 1) fail<InternalError>("a size or a stride is a sum of {} terms", all.size());
  return all[0];
}

std::optional<Symbol> Extent::as_symbol() const {
  if (is_number() || terms_->size() != 1) return std::nullopt;
  const auto& [coefficient, symbols] = terms_->front();
  return coefficient == 1 && symbols.size() == 1 ? std::optional(symbols[0]) : std::nullopt;
}

bool Extent::is_never_negative() const {
  if (is_number()) return hint_ >= 0;
  return std::ranges::all_of(*terms_, [](const Monomial& term) { return term.coefficient >= 0; });
}

Extent Extent::sum(const Extent& a, const Extent& b) { return Extent(concat(a.terms(), b.terms())); }

Extent Extent::product(const Extent& a, const Extent& b) {
  std::vector<Monomial> terms;
  for (const Monomial& x : a.terms()) {
    for (const Monomial& y : b.terms()) {
      Monomial& term = terms.emplace_back(Monomial{checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.symbols, y.symbols, std::back_inserter(term.symbols));
    }
  }
  return Extent(std::move(terms));
}

Extent Extent::quotient(const Extent& a, const Extent& b) {
  const Monomial divisor = b.monomial();
  std::vector<Monomial> terms;
  for (const Monomial& x : a.terms()) {
    if (!std::ranges::includes(x.symbols, divisor.symbols)) continue;
    Monomial& term = terms.emplace_back(Monomial{x.coefficient / divisor.coefficient, {}});
    std::ranges::set_difference(x.symbols, divisor.symbols, std::back_inserter(term.symbols));
  }
  return Extent(std::move(terms));
}

Extents Extents::zeros(int64_t count) {
  Extents extents;
  extents.items_.resize(count);
  return extents;
}

Extents Extents::from(const Dims& hints, const std::vector<Extent>& symbolic) {
  if (symbolic.empty()) return hints;
  Extents extents;
  extents.items_.assign(symbolic.begin(), symbolic.end());
  return extents;
}

std::vector<Extent> Extents::if_symbolic() const {
  return are_numbers() ? std::vector<Extent>() : std::vector<Extent>(begin(), end());
}

Dims Extents::hints() const {
  Dims hints;
  for (const Extent& item : *this) hints.push_back(item.hint());
  return hints;
}

bool Extents::are_numbers() const { return std::ranges::all_of(*this, &Extent::is_number); }

Extent Extents::product() const {
  Extent product = 1;
  for (const Extent& item : *this) product *= item;
  return product;
}

Extents Extents::at(const Dims& positions) const {
  Extents picked;
  for (const int64_t position : positions) picked.push_back(items_[position]);
  return picked;
}

Extents dense_strides(const Extents& shape, int64_t unit, const Dims& order) {
  Extents strides = shape;
  Extent stride = unit;
  for (int64_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    if (shape[order[i]] != 0) stride *= shape[order[i]];
  }
  return strides;
}

Extents dense_strides(const Extents& shape, int64_t unit) {
  Dims order;
  while (order.size() < shape.size()) order.push_back(order.size());
  return dense_strides(shape, unit, order);
}

void reverse_axes(const Extents& shape, AxisSet axes, Extent& offset, Extents& strides) {
  for (const int64_t axis : list_of(axes)) {
    if (shape[axis] != 0) offset += strides[axis] * (shape[axis] - 1);
    strides[axis] *= -1;
  }
}

}  // namespace tilefold
