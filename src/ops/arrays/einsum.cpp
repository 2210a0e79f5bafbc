// Einstein sums. Each step lines its operands up by their letters, multiplies them and sums, which fusion turns into
// one pairwise fold.

#include <algorithm>
#include <cctype>
#include <numeric>
#include <ranges>
#include <string>

#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "shape/indexing_map.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/building.h"
#include "tilefold/contract.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

/// An array with a letter for each axis. The axes that `...` stands for have the codes from kMaxRank down to 1.
struct Lettered {
  Tensor array;
  std::string letters;
};

bool has_letter(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

std::string letters_of(std::string_view term, int64_t rank) {
  const size_t dots = term.find("...");
  std::string letters(term.substr(0, dots));
  const std::string_view rest = dots == std::string_view::npos ? "" : term.substr(dots + 3);
  const auto is_letter = [](unsigned char each) { return std::isalpha(each) != 0 && each < 128; };
  if (!std::ranges::all_of(letters, is_letter) || !std::ranges::all_of(rest, is_letter))
    fail<ValueError>("the subscripts '{}' have something other than letters and one '...'", term);
  for (int64_t left = rank - std::ssize(letters) - std::ssize(rest); dots != std::string_view::npos && left > 0; --left)
    letters.push_back(static_cast<char>(left));
  letters += rest;
  if (std::ssize(letters) != rank)
    fail<ValueError>("the subscripts '{}' do not fit {}", term, counted(rank, "dimension"));
  return letters;
}

Lettered without_repeats(Lettered x) {
  for (size_t first = 0; first < x.letters.size(); ++first) {
    const char letter = x.letters[first];
    const size_t second = x.letters.find(letter, first + 1);
    if (second == std::string::npos) continue;
    const auto [row, column] = std::pair<int64_t, int64_t>(first, second);
    require(x.array.extent(row) == x.array.extent(column), "is one of two unequal extents with one letter",
            x.array.extent(row));
    return without_repeats({diagonal(x.array, 0, row, column), x.letters.erase(second, 1).erase(first, 1) + letter});
  }
  return x;
}

/// The product, with the letters `kept` and summed over all others.
Tensor contracted(const std::vector<Lettered>& factors, const std::string& kept) {
  std::string letters = kept;
  for (const Lettered& factor : factors)
    std::ranges::copy_if(factor.letters, std::back_inserter(letters),
                         [&](char each) { return !has_letter(letters, each); });
  std::optional<Tensor> product;
  for (const Lettered& factor : factors) {
    Dims dimensions;
    for (const char letter : letters)
      dimensions.push_back(has_letter(factor.letters, letter) ? static_cast<int64_t>(factor.letters.find(letter))
                                                              : IndexingMap::kNone);
    product = product ? *product * arranged(factor.array, dimensions) : arranged(factor.array, dimensions);
  }
  Tensor products = product.value_or(1);
  if (letters == kept) return products;
  const AxisSet summed = normalize_axes({}, products.rank()) & ~normalize_axes({}, std::ssize(kept));
  return sum(products, {.axis = list_of(summed),
                        .dtype = is_float(products.dtype()) ? std::nullopt : std::optional(products.dtype())});
}

/// Those of `letters` that the result or one of `others` has, each once.
std::string still_needed(std::string_view letters, const std::vector<Lettered>& others, std::string_view output) {
  std::string needed;
  for (const char letter : letters) {
    const bool is_shared =
        std::ranges::any_of(others, [&](const Lettered& x) { return has_letter(x.letters, letter); });
    if (!has_letter(needed, letter) && (is_shared || has_letter(output, letter))) needed.push_back(letter);
  }
  return needed;
}

std::string output_letters(std::optional<std::string_view> given, const std::vector<Lettered>& operands) {
  std::string all;
  for (const Lettered& operand : operands) all += operand.letters;
  std::ranges::sort(all);
  int64_t dotted = 0;
  std::string once;
  for (const char letter : all) {
    if (letter <= kMaxRank) dotted = static_cast<unsigned char>(letter);
    if (letter > kMaxRank && std::ranges::count(all, letter) == 1) once.push_back(letter);
  }
  if (!given) return letters_of("..." + once, dotted + std::ssize(once));
  const bool has_dots = given->find("...") != std::string_view::npos;
  if (dotted > 0 && !has_dots) throw ValueError("the operands have axes for '...', and the result does not");
  const std::string letters = letters_of(*given, std::ssize(*given) + (has_dots ? dotted - 3 : 0));
  for (const char letter : letters) {
    if (!has_letter(all, letter) || std::ranges::count(letters, letter) > 1)
      fail<ValueError>("the result's subscript '{}' is repeated, or is no operand's", letter);
  }
  return letters;
}

/// Replaces some operands by their product, at the end.
void contract_step(std::vector<Lettered>& operands, const Dims& chosen, const std::string& output) {
  const AxisSet is_chosen = normalize_axes(chosen, std::ssize(operands));
  std::vector<Lettered> factors;
  std::string letters;
  for (int64_t i = 0; Lettered & operand : std::exchange(operands, {})) {
    if (is_chosen[i]) letters += operand.letters;
    (is_chosen[i++] ? factors : operands).push_back(std::move(operand));
  }
  const std::string kept = operands.empty() ? output : still_needed(letters, operands, output);
  operands.push_back({contracted(factors, kept), kept});
}

}  // namespace

Tensor einsum(std::string_view subscripts, const Tensors& operands, const std::vector<Dims>& path) {
  std::string text(subscripts);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view inputs = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands) || std::ssize(operands) > kMaxRank)
    fail<ValueError>("the subscripts '{}' do not fit {}", subscripts, counted(std::ssize(operands), "operand"));

  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) dtype = promote(dtype, operand.dtype());
  std::vector<Lettered> open;
  for (const Tensor& operand : operands) {
    const std::string_view term = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(term.size() + 1, inputs.size()));
    open.push_back({unrounded_as(operand, dtype), letters_of(term, operand.rank())});
  }
  const std::string output = output_letters(
      arrow == std::string::npos ? std::nullopt : std::optional(std::string_view(text).substr(arrow + 2)), open);

  // A letter that only one operand has is summed before anything is multiplied.
  for (size_t i = 0; i < operands.size(); ++i) {
    open[0] = without_repeats(open[0]);
    contract_step(open, {0}, output);
  }
  for (const Dims& chosen : path) contract_step(open, chosen, output);
  for (bool is_first = true; open.size() > 1; is_first = false) contract_step(open, {0, is_first ? 1 : -1}, output);
  return open[0].array;
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_axes, const Dims& b_axes) {
  if (a_axes.size() != b_axes.size())
    fail<ValueError>("the axes {} and {} differ in number", tuple_text(a_axes), tuple_text(b_axes));
  const AxisSet a_summed = normalize_axes(a_axes, a.rank());
  const AxisSet b_summed = normalize_axes(b_axes, b.rank());
  std::vector<Lettered> factors = {{a, std::string(a.rank(), ' ')}, {b, std::string(b.rank(), ' ')}};
  std::iota(factors[0].letters.begin(), factors[0].letters.end(), 0);
  std::iota(factors[1].letters.begin(), factors[1].letters.end(), kMaxRank);
  std::string kept;
  for (int64_t axis = 0; axis < a.rank() + b.rank(); ++axis) {
    const bool is_of_a = axis < a.rank();
    const int64_t own = is_of_a ? axis : axis - a.rank();
    if (!(is_of_a ? a_summed : b_summed)[own]) kept.push_back(factors[is_of_a ? 0 : 1].letters[own]);
  }
  for (int64_t i = 0; i < a_axes.size(); ++i) {
    require(a.extent(a_axes[i]) == b.extent(b_axes[i]),
            "is a summed extent of the second operand, and not of the first", b.extent(b_axes[i]));
    factors[1].letters[normalize_axis(b_axes[i], b.rank())] = factors[0].letters[normalize_axis(a_axes[i], a.rank())];
  }
  return contracted(factors, kept);
}

}  // namespace tilefold
