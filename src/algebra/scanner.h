#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "algebra/monoid.h"

namespace tilefold {

/// How elements become running results. The axis is cut into short *intervals*. Within one, elements are states of
/// `monoid`, which combines them into prefixes; all that came before it is in the *carry*. The split keeps the work per
/// element cheap while the carry is wide or compensated.
struct Scanner {
  std::vector<DType> carry_dtypes() const { return advance.result_dtypes(); }
  /// For a back end whose intervals have thousands of elements.
  Monoid long_monoid() const { return {monoid.identity, long_combine ? *long_combine : monoid.combine}; }
  /// Roughly, in additions for each element.
  int64_t cost() const { return 2 * monoid.combine.cost() + finish.cost(); }
  /// Throws an InternalError unless all the functions fit together.
  void verify() const;
  std::string to_string() const;

  std::string name;
  Monoid monoid;
  std::vector<Number> fresh;  ///< The carry of no elements.
  Function advance;           ///< (carry, an interval's last prefix) -> carry
  Function finish;            ///< (carry, prefix) -> results
  /// Regrouping would change more than the rounding, so every element is an interval by itself.
  bool is_sequential = false;
  /// A prefix of more elements might overflow.
  int64_t longest_interval = std::numeric_limits<int64_t>::max();
  /// Takes the place of the monoid's, if over such lengths that needs guards which short intervals should not pay for.
  std::optional<Function> long_combine = {};
};

/// Limits a scan to the `length` elements that end `lead` after each result's position. Its scanner's results are a
/// state of its monoid.
struct Window {
  auto operator<=>(const Window&) const = default;
  std::string to_string() const;

  int64_t length = 1;
  int64_t lead = 0;
};

/// The carry and the results are states of the monoid too.
Scanner monoid_scanner(std::string name, const Monoid& monoid);

/// The carry is a state of `wide`, which is the same monoid in wider dtypes.
Scanner widening_scanner(std::string name, const Monoid& monoid, const Monoid& wide);

/// Takes elements from the last to the first, to the same effect. A scanner that does not commute must be a monoid's
/// own.
Scanner mirrored(const Scanner& scanner);

/// Takes one more element, a signed integer. Where that is not 0, all before it is forgotten.
Scanner segmented(const Scanner& scanner);

/// Several scanners as one, with their elements, carries and results end to end.
Scanner side_by_side(std::span<const Scanner> scanners);

}  // namespace tilefold
