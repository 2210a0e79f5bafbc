#include "backend/cpu/plan/sort_tiling.h"

#include <algorithm>
#include <array>

#include "backend/cpu/plan/costs.h"
#include "support/fail.h"

namespace tilefold {
namespace {

// The limits were chosen on the benchmark's `order` group.

/// A longer row is cut into pieces.
constexpr int64_t kMaxRowBytes = 256 << 10;
/// From this length on, brackets are quicker than a selection from the whole row.
constexpr int64_t kMinBracketedKeys = 1 << 15;
/// The keys of a tile that works in the first cache.
constexpr int64_t kNearKeyBytes = kFirstCacheBytes / 2;
/// The most that a tile's whole rows may take for the sake of reading whole cache lines.
constexpr int64_t kMaxWholeTileBytes = 32 << 20;
/// The longest windows, in bytes of keys, that are kept sorted and that are counted.
constexpr int64_t kMaxSortedWindowBytes = 640;
constexpr int64_t kMaxCountedWindowBytes = 3072;
constexpr int64_t kWindowLanes = 8;

int64_t key_bytes_of(const Problem& problem) { return bytes_of(problem.stage->state_dtypes()[0]); }

/// Cuts the axes of one kind so that a chunk has at most so many points. Chunks are as even as can be, because the
/// last one is moved back to overlap the one before.
Cut cut_for(const TileSpace& space, int kind, int64_t points) {
  int64_t axis = space.innermost(kind);
  while (axis >= 2 && space.inner_size(axis - 2) <= points) axis -= 2;
  const int64_t longest = std::max<int64_t>(points / space.inner_size(axis), 1);
  return {axis, ceil_div(space.extent(axis), ceil_div(space.extent(axis), longest))};
}

class SortTiler {
 public:
  SortTiler(const Problem& problem, const Platform& platform)
      : problem_(problem),
        platform_(platform),
        form_(sort_form_of(problem)),
        window_(window_of(problem.stage->as<SortStage>()->query)),
        key_bytes_(key_bytes_of(problem)),
        length_(std::max<int64_t>(problem.layout.reduced_count, 1)),
        state_bytes_(total_bytes(problem.stage->state_dtypes()) * problem.order_as<SortOrder>().levels.extent),
        cores_(cores_for(problem.stage->work(), platform)) {}

  Tiling tile() const {
    const std::vector<int64_t> extents = extents_of(problem_.layout);
    const TileSpace space(extents.data(), static_cast<int>(extents.size()));
    const int64_t min_rows = rows_in_a_line();
    const int64_t piece = piece_length(min_rows);
    Tiling tiling;
    TilingData& data = tiling.data;
    data = space.describe(cut_for(space, kKept, rows_for(piece, min_rows)), cut_for(space, kReduced, piece));
    tiling.key.is_group =
        cores_ > 1 && data.r_chunk_count > 1 && data.a_chunk_count < 4 * cores_ && data.a_chunk_count % cores_ != 0;
    if (tiling.key.is_group) data.r_group_count = std::min(cores_, data.r_chunk_count);
    deal_to_cores(data, cores_, std::max<int64_t>(data.r_group_count, 1));
    const int64_t bytes = data.a_chunk_length * data.a_inner_size * row_bytes(data.r_chunk_length * data.r_inner_size);
    tiling.local = {{"keys and states", bytes}};
    return tiling;
  }

 private:
  /// If the rows lie across memory, a tile needs this many to use all of each cache line that it reads.
  int64_t rows_in_a_line() const {
    const Layout& layout = problem_.layout;
    if (layout.ends_reduced() || problem_.stage->operands[0].is_index()) return 1;
    const int64_t rows = platform_.cache_line_bytes / bytes_of(problem_.stage->operands[0].dtype);
    return std::min(rows, layout.axes.back().extent);
  }

  int64_t piece_length(int64_t rows) const {
    if (window_) {
      // A piece starts by filling a window, and a lone row is shared out among the lanes.
      const int64_t stretches = form_ == SortForm::SortedWindows ? ceil_div(kWindowLanes, rows) : 1;
      const int64_t windows = form_ == SortForm::RankedWindows ? 3 : 8;
      return std::min(length_, std::max(2048 / rows, window_->length * windows * stretches));
    }
    if (form_ == SortForm::Bracketed) return std::max<int64_t>(kNearKeyBytes / key_bytes_ / rows, 512);
    if (form_ == SortForm::BestOfPieces) return kMaxRowBytes / 2 / key_bytes_;
    return std::min(length_, kMaxRowBytes / key_bytes_);
  }

  /// The scratch that each row of a tile takes.
  int64_t row_bytes(int64_t piece) const {
    if (window_) return (piece + 2 * window_->length) * key_bytes_ + piece * state_bytes_;
    const int64_t keys = form_ == SortForm::WholeRows ? length_ : piece;
    return keys * key_bytes_ + problem_.order_as<SortOrder>().slots.extent * state_bytes_;
  }

  int64_t rows_for(int64_t piece, int64_t min_rows) const {
    const int64_t bytes = row_bytes(piece);
    if (min_rows > 1 && bytes > kMaxWholeTileBytes / min_rows) return std::max<int64_t>(kMaxWholeTileBytes / bytes, 1);
    if (piece < length_) return min_rows;
    // Longer bursts are worth a place in the second cache, and windows need a row for each lane.
    const int64_t bursts = std::clamp(platform_.local_bytes / bytes, min_rows, 4 * min_rows);
    const int64_t rows = std::max(min_rows > 1 ? bursts : 1, window_ ? kWindowLanes : 1);
    const int64_t share = ceil_div(problem_.layout.output_count, cores_);
    return std::max(floor_align(std::min(std::max(rows, kNearKeyBytes / bytes), share), min_rows), min_rows);
  }

  const Problem& problem_;
  const Platform& platform_;
  SortForm form_;
  std::optional<Window> window_;
  int64_t key_bytes_;
  int64_t length_;
  int64_t state_bytes_;  ///< Of one slot, at all levels.
  int64_t cores_;
};

}  // namespace

std::string_view name_of(SortForm form) {
  switch (form) {
    case SortForm::WholeRows: return "whole rows of keys";
    case SortForm::Bracketed: return "brackets from a sample";
    case SortForm::BestOfPieces: return "best of each piece";
    case SortForm::SortedWindows: return "sorted windows across runs";
    case SortForm::RankedWindows: return "windows of ranks";
    case SortForm::CountedWindows: return "counts along rows";
  }
  unreachable();
}

SortForm sort_form_of(const Problem& problem) {
  const int64_t key_bytes = key_bytes_of(problem);
  const int64_t length = problem.layout.reduced_count;
  const auto if_short = [&](Window window, int64_t max_bytes, SortForm form) {
    return window.length * key_bytes <= max_bytes ? form : SortForm::RankedWindows;
  };
  return std::visit(
      Overloaded{
          [&](const Selection&) { return length < kMinBracketedKeys ? SortForm::WholeRows : SortForm::Bracketed; },
          [&](const Sorting& own) {
            const bool keeps_few = own.count && *own.count * key_bytes <= kMaxRowBytes / 32;
            return keeps_few && length * key_bytes > kMaxRowBytes ? SortForm::BestOfPieces : SortForm::WholeRows;
          },
          [&](const WindowSelection& own) {
            return if_short(own.window, kMaxSortedWindowBytes, SortForm::SortedWindows);
          },
          [&](const WindowStanding& own) {
            return if_short(own.window, kMaxCountedWindowBytes, SortForm::CountedWindows);
          },
          [](const OneOf<GroupSelection, Partitioning> auto&) { return SortForm::WholeRows; }},
      problem.stage->as<SortStage>()->query);
}

Tiling tile_sort_for_cpu(const Problem& problem, const Platform& platform) {
  return SortTiler(problem, platform).tile();
}

}  // namespace tilefold
