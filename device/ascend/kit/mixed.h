// A mixed kernel: each block is a Cube and two vector cores, its *sub-blocks*. The Cube writes a product to global
// memory, one panel at a time, and the sub-blocks each take half of a panel as soon as it is there.

#pragma once

#include "cube.h"

namespace tilefold::kit {

/// The cross-core flags in this mode join a Cube with both its sub-blocks.
constexpr uint8_t WITHIN_BLOCK = 2;
constexpr uint16_t PANEL_WRITTEN = 0;
constexpr uint16_t PANEL_READ = 1;
/// A flag counts only to 15, and a panel should be read while it is in the L2 cache.
constexpr int32_t MAX_PANELS_AHEAD = 3;

/// All cores of both kinds meet, so that each may read what any has written.
__aicore__ inline void MeetAll() { AscendC::SyncAll</*isAIVOnly=*/false>(); }

/// Comes between a product and a vector stage.
__aicore__ inline void MeetUnlessFed(const ProductTiling& product) {
  if (product.feed.chunks == 0) MeetAll();
}

/// One block's panels, as chunks of the stage that they feed. Chunks are dealt to the blocks in pairs.
class Panels {
 public:
  __aicore__ inline Panels(const ProductTiling& product, int64_t block) : feed_(product.feed) {
    const int64_t pairs = CeilDiv(feed_.chunks, int64_t{2});
    const Share own = ShareOf(block, pairs / product.blocks, pairs % product.blocks);
    rest_ = {2 * own.begin, MinOf(2 * own.end, feed_.chunks)};
  }

  __aicore__ inline bool Next(Share& panel) {
    panel = {rest_.begin, MinOf(rest_.begin + 2 * feed_.chunks_per_half, rest_.end)};
    rest_.begin = panel.end;
    return panel.begin < panel.end;
  }

  __aicore__ inline int64_t FirstLine(int64_t chunk) const {
    return chunk / feed_.chunks_per_run * feed_.lines_per_run + chunk % feed_.chunks_per_run * feed_.lines_per_chunk;
  }

 private:
  const Feed& feed_;
  Share rest_;
};

/// The deal of a stage that may be fed: a sub-block's half of each panel.
class Halves {
 public:
  __aicore__ inline explicit Halves(const ProductTiling& product)
      : isFed_(product.feed.chunks > 0), panels_(product, AscendC::GetBlockIdx() / AscendC::GetTaskRatio()) {}

  template <class Data>
  __aicore__ inline bool Next(const Data& data, Share& own, int64_t parts) {
    if (!isFed_) return unfed_.Next(data, own, parts);
    if (runs_ % parts == 0 && !NextPanel()) return false;
    const int64_t first = runs_++ % parts * data.aLoopCntTotal;
    own = {first + half_.begin, first + half_.end};
    return true;
  }

 private:
  __aicore__ inline bool NextPanel() {
    if (runs_ > 0) AscendC::CrossCoreSetFlag<WITHIN_BLOCK, PIPE_MTE2>(PANEL_READ);
    Share panel;
    if (!panels_.Next(panel)) return false;
    const int64_t middle = panel.begin + CeilDiv(panel.end - panel.begin, int64_t{2});
    half_ = AscendC::GetSubBlockIdx() == 0 ? Share{panel.begin, middle} : Share{middle, panel.end};
    AscendC::CrossCoreWaitFlag<WITHIN_BLOCK, PIPE_MTE2>(PANEL_WRITTEN);
    return true;
  }

  bool isFed_;
  EvenDeal unfed_;
  Panels panels_;
  Share half_;
  int64_t runs_ = 0;
};

/// The lines may reach into several batches.
template <class Multiplier>
__aicore__ inline void ComputeLines(Multiplier& multiplier, const ProductTiling& product, Share lines) {
  const bool isByColumns = product.feed.is_by_columns != 0;
  const int64_t perBatch = isByColumns ? product.columns : product.rows;
  const Share across = {0, isByColumns ? product.rows : product.columns};
  for (int64_t batch = lines.begin / perBatch; batch * perBatch < lines.end; ++batch) {
    const Share along = {MaxOf(lines.begin - batch * perBatch, int64_t{0}),
                         MinOf(lines.end - batch * perBatch, perBatch)};
    multiplier.Compute(batch, isByColumns ? across : along, isByColumns ? along : across);
  }
}

template <class Multiplier>
__aicore__ inline void FeedPanels(Multiplier& multiplier, const ProductTiling& product) {
  Panels panels(product, AscendC::GetBlockIdx());
  int32_t ahead = 0;
  for (Share panel; panels.Next(panel); ++ahead) {
    for (; ahead >= MAX_PANELS_AHEAD; --ahead) AscendC::CrossCoreWaitFlag<WITHIN_BLOCK, PIPE_FIX>(PANEL_READ);
    ComputeLines(multiplier, product, {panels.FirstLine(panel.begin), panels.FirstLine(panel.end)});
    AscendC::CrossCoreSetFlag<WITHIN_BLOCK, PIPE_FIX>(PANEL_WRITTEN);
  }
  for (; ahead > 0; --ahead) AscendC::CrossCoreWaitFlag<WITHIN_BLOCK, PIPE_FIX>(PANEL_READ);
}

/// With no stage to feed, tiles are dealt evenly along both axes.
template <class Multiplier>
__aicore__ inline void ComputeOwnTiles(Multiplier& multiplier, const ProductTiling& product) {
  const int64_t across = CeilDiv(product.columns, product.tile_columns);
  const int64_t down = CeilDiv(product.rows, product.tile_rows);
  const int64_t tiles = product.batches * down * across;
  for (Share own = ShareOf(AscendC::GetBlockIdx(), tiles / product.blocks, tiles % product.blocks); own.begin < own.end;
       ++own.begin) {
    const int64_t row = own.begin / across % down * product.tile_rows;
    const int64_t column = own.begin % across * product.tile_columns;
    multiplier.Compute(own.begin / across / down, {row, MinOf(row + product.tile_rows, product.rows)},
                       {column, MinOf(column + product.tile_columns, product.columns)});
  }
}

/// A Cube's part of `result = first @ second`. T is the factors' type, and U the result's.
template <class T, class U>
__aicore__ inline void RunProduct(GM_ADDR first, GM_ADDR second, GM_ADDR result, const ProductTiling& product) {
  if (AscendC::GetBlockIdx() >= product.blocks) return;
  Multiplier<T, U> multiplier(first, second, result, product);
  product.feed.chunks > 0 ? FeedPanels(multiplier, product) : ComputeOwnTiles(multiplier, product);
  multiplier.Close();
}

}  // namespace tilefold::kit
