#pragma once

#include <atomic>
#include <exception>
#include <functional>

#include "backend/custom/body.h"

// Checks that a custom operation's body does what its signature declares: that it writes every result, and gives the
// same results when a parallel axis is split. Otherwise it throws a ValueError that names the first element to differ.
// For example, a body that computes `x - x.mean(0)` under the signature "ij->ij" gives other values on single rows than
// on four rows at once, so the error says to name `i` as a reduction axis.

namespace tilefold {

/// For `check`: runs the body whole, and then in uneven pieces along each parallel letter, and stores the results.
void run_checked(const BodyPart& whole);

/// Runs a body that is never split. Checks that it writes every result, on the first call and on any later one that
/// has more rows, up to four.
void run_unsplit(const BodyPart& whole);

/// A copy of a body's inputs on a few rows in the middle of its space, with the reduction axes whole.
class Sample {
 public:
  Sample(const CustomUse& use, const Dims& space);

  /// Whether it has any of these indices along an axis.
  bool overlaps(int64_t axis, int64_t first, int64_t count) const;
  /// Copies the overlap with `part`, which starts at the point `first` of the space.
  void collect(BodyPart part, const Dims& first) const;

  const BodyPart& part() const { return part_; }
  const Dims& origin() const { return origin_; }

 private:
  BodyPart part_;
  Dims origin_;
};

/// Checks a body that may be split, on a Sample of its first call. One row, or rows that are all equal, cannot show
/// whether an axis is parallel, so that axis is checked in a later call.
class SampleCheck {
 public:
  explicit SampleCheck(const Stage& stage);

  /// Returns at once if nothing is left to check. Otherwise it has `fill` collect the sample.
  ///
  /// If the body throws on the sample, either the data is bad or the body needs an axis whole. This then returns an
  /// error for the second case. The caller makes the real call, and throws that error only if the real call succeeds.
  template <class Fill>
  [[nodiscard]] std::exception_ptr run(const Fill& fill) const {
    return is_due() ? check(fill) : nullptr;
  }

 private:
  bool is_due() const;
  bool is_unchecked(int64_t axis) const;
  std::exception_ptr check(const std::function<void(const Sample&)>& fill) const;

  const CustomUse& use_;
  Dims space_;
  Dims extents_;                             ///< Of the sample.
  mutable std::atomic<uint64_t> calls_ = 0;  ///< The calls that left an axis unchecked.
};

}  // namespace tilefold
