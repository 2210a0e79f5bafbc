#pragma once

#include <memory>
#include <vector>

#include "engine/plan.h"

namespace tilefold {

/// Runs a stencil that updates its own input, such as `a[1:-1] = (a[:-2] + a[2:]) / 2`, in one pass over memory.
///
/// The result is computed in *bands* of rows that fit the cache. A band is copied to its place once the next one has
/// been computed, since nothing reads its old values after that. Each thread takes a run of bands, and keeps its first
/// and its last until all threads have finished, because its neighbours read those.
class Bands {
 public:
  /// Null unless the formula is element-wise with one large result, and each array that overlaps `out` is a copy of it
  /// that is shifted by less than a band. The arguments must outlive the result.
  static std::shared_ptr<const Bands> for_call(const Formula& formula, const CallArguments& arguments);

  Bands(const Formula& formula, const CallArguments& arguments, int64_t axis, int64_t band_rows);

  void run(int64_t threads) const;

 private:
  struct Slices;

  int64_t band_count() const;
  /// The band's part of an array that broadcasts to `out`.
  template <class Array>
  Array part_of(Array array, int64_t band) const;
  void compute(int64_t band, void* memory) const;
  void copy_back(int64_t band, void* memory) const;

  const CallArguments& arguments_;
  const MutableView& out_;
  int64_t axis_;  ///< The outermost of `out` in memory.
  int64_t band_rows_;
  std::shared_ptr<const Plan> whole_plan_;
  std::shared_ptr<const Plan> last_plan_;  ///< The last band may have fewer rows.
};

}  // namespace tilefold
