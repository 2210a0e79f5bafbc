#pragma once

#include <atomic>
#include <exception>
#include <functional>

#include "backend/custom/body.h"

// Tests of what a custom operation declares. A false declaration is a ValueError that says where it shows.

namespace tilefold {

/// For `check`: runs the body whole, and then in uneven pieces along each parallel letter, and stores the results.
void run_checked(const BodyPart& whole);

/// Runs a body that is never split. Its first call, and one that is much less tiny, must write every result.
void run_unsplit(const BodyPart& whole);

/// A copy of a body's inputs on a few rows in the middle of its space, with the reduction axes whole.
class Sample {
 public:
  Sample(const CustomUse& use, const Dims& space);

  /// Whether it has any of these indices along an axis.
  bool meets(int64_t axis, int64_t first, int64_t count) const;
  /// Copies what it needs from a part that meets it, and starts at the point `first` of the space.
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

  /// Once everything is established, it returns at once. Otherwise it has `fill` collect the sample.
  ///
  /// A body that throws on the sample may be refusing its data, or may need an axis whole. The call itself tells which:
  /// run it, and if it succeeds, throw the error that this gives.
  template <class Fill>
  [[nodiscard]] std::exception_ptr run(const Fill& fill) const {
    return is_due() ? check(fill) : nullptr;
  }

 private:
  bool is_due() const;
  bool is_open(int64_t axis) const;
  std::exception_ptr check(const std::function<void(const Sample&)>& fill) const;

  const CustomUse& use_;
  Dims space_;
  Dims extents_;                             ///< Of the sample.
  mutable std::atomic<uint64_t> calls_ = 0;  ///< Those that left an axis open.
};

}  // namespace tilefold
