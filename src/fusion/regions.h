// A concatenation costs nothing if each part is computed straight into its place. So a map that reads one is cut at
// the joints into *regions*, each of which sees one part, as a plain view. For `roll(x, 1) * w` on 100 elements:
//
//     map over [0, 1)      y = x[99:] * w[:1]
//     map over [1, 100)    y = x[:99] * w[1:]

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "kernel/stage.h"
#include "shape/indexing_map.h"

namespace tilefold {

/// A box in a stage's space. By default it is the whole.
struct Region {
  struct Range {
    int64_t begin = 0;
    int64_t end = 0;
  };

  /// For a region between cuts, which lies either wholly inside this one or wholly outside.
  bool contains(const Region& other) const;
  /// Grows to the smallest box around both.
  void extend_to(const Region& other);
  Extents shape_in(Extents space) const;

  /// Converts a map from the whole space to one from the region, and back.
  IndexingMap from_start(IndexingMap map) const;
  IndexingMap from_origin(IndexingMap map) const;
  /// The same for an operand.
  Operand part_of(Operand operand) const;

  std::map<int64_t, Range> ranges;  ///< By axis. It has all of any other axis.
};

/// The places at which a stage is cut.
class Cuts {
 public:
  /// Cuts at the region's sides.
  void add(const Region& region, const Extents& space);
  /// Of the regions. It saturates.
  int64_t count() const;
  /// All the regions, in groups of one shape and of at most `max_count`. One sweep can visit such a group side by side,
  /// and so share its loads and fill whole cache lines, as for `stack([a + b, a - b], -1)`.
  std::vector<std::vector<Region>> regions_by_shape(const Extents& space, int64_t max_count) const;

 private:
  std::map<int64_t, std::set<int64_t>> by_axis_;
};

/// For a use of a concatenation along `dimension`, of parts with these lengths: where in `within` it sees each part, if
/// anywhere. Gives nothing if those are no boxes in the first `cut_rank` axes of the space.
std::optional<std::vector<std::optional<Region>>> regions_of_parts(const IndexingMap& map, const Region& within,
                                                                   const Extents& space, int64_t cut_rank,
                                                                   int64_t dimension, std::span<const int64_t> lengths);

}  // namespace tilefold
