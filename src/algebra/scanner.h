#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "algebra/monoid.h"

namespace tilefold {

/// How elements become running results. The axis is cut into short *intervals*. Within one, elements are states of
/// `monoid`, which combines them into prefixes; the *carry* summarises all earlier intervals. The split keeps the work
/// per element cheap even if the carry is wide or compensated.
///
/// For a cumulative sum of [1, 2, 3, 4] in intervals of two, the prefixes are [1, 3] and [3, 7]. `advance` takes the
/// carry from 0 to 3 between the intervals, and `finish` adds the carry to each prefix, giving [1, 3, 6, 10].
struct Scanner {
  std::vector<DType> carry_dtypes() const { return advance.result_dtypes(); }
  /// The monoid for a back end whose intervals have thousands of elements.
  Monoid long_monoid() const { return {monoid.identity, long_combine ? *long_combine : monoid.combine}; }
  /// An estimate of the time per element, where an addition costs 1.
  int64_t cost() const { return 2 * monoid.combine.cost() + finish.cost(); }
  /// Throws an InternalError unless all the functions fit together.
  void verify() const;
  std::string to_string() const;

  std::string name;
  Monoid monoid;
  std::vector<Number> fresh;  ///< The initial carry.
  Function advance;           ///< (carry, an interval's last prefix) -> carry
  Function finish;            ///< (carry, prefix) -> results
  /// True if reassociating would change more than the rounding. Every element is then an interval by itself.
  bool is_sequential = false;
  /// The maximum length of an interval. A longer prefix might overflow.
  int64_t longest_interval = std::numeric_limits<int64_t>::max();
  /// Replaces `monoid.combine` in long intervals. It guards against overflow and underflow, at a cost that short
  /// intervals need not pay.
  std::optional<Function> long_combine = {};
};

/// Turns a scan into a moving window: result i covers the `length` elements that end at i + `lead`. The scanner's
/// results must be a state of its monoid.
struct Window {
  auto operator<=>(const Window&) const = default;
  std::string to_string() const;

  int64_t length = 1;
  int64_t lead = 0;
};

/// The simplest scanner: its carry and its results are states of the monoid too.
Scanner monoid_scanner(std::string name, const Monoid& monoid);

/// The carry is a state of `wide`, which is the same monoid in wider dtypes.
Scanner widening_scanner(std::string name, const Monoid& monoid, const Monoid& wide);

/// A scanner that gives the same total when it is fed the elements in reverse order. If the monoid is not commutative,
/// `scanner` must be a `monoid_scanner`.
Scanner mirrored(const Scanner& scanner);

/// A segmented scan. Each element has one more scalar, a signed integer, and the scan restarts where that is not 0.
Scanner segmented(const Scanner& scanner);

/// Several scanners as one. Its elements, carries and results are the concatenations of theirs.
Scanner side_by_side(std::span<const Scanner> scanners);

}  // namespace tilefold
