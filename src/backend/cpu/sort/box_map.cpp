#include "backend/cpu/sort/box_map.h"

#include <algorithm>
#include <map>

#include "backend/cpu/keys/key_loops.h"
#include "backend/cpu/plan/kernel_tiling.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/target.h"
#include "platform/host.h"

namespace tilefold::cpu {
namespace {

constexpr int64_t kPanelElements = 1024;
constexpr size_t kMaxArrays = 3;

/// Between the rows of an array and a panel.
template <class Word>
void transpose_panel(Word* panel, int64_t depth, Word* rows, int64_t count, int64_t pitch, bool is_to_rows) {
  const auto transpose = key_loops<Word>().transpose;
  is_to_rows ? transpose(panel, count, depth, count, rows, pitch) : transpose(rows, pitch, count, depth, panel, count);
}

}  // namespace

class BoxMap::Writer {
 public:
  Writer(const Stage& stage, Sides box, bool stores_scratch)
      : stage_(stage), box_(std::move(box)), map_{.name = stage.name} {
    if (box_.size() == 2 && box_[0].pitch == 1 && box_[1].axis.extent <= kPanelElements / kMaxKeyLanes) {
      const int64_t rows = box_[1].axis.extent;
      const int64_t depth = std::min(box_[0].axis.extent, floor_align(kPanelElements / rows, kMaxKeyLanes));
      result_.panels_ = {{},   std::exchange(box_[0].axis.extent, depth), depth,
                         rows, std::exchange(box_[1].pitch, 1),           stores_scratch};
      box_[0].pitch = rows;
    }
    for (const Side& side : box_) map_.shape.push_back(side.axis.extent);
  }

  int64_t add_operand(int64_t index) {
    Operand operand = stage_.operands[index];
    operand.stride_bytes = {};
    operand.is_local = false;
    for (const Side& side : box_) operand.stride_bytes.push_back(side.axis.stride_bytes[index]);
    return add(std::move(operand), {false, index});
  }

  int64_t add_scratch(int64_t index, DType dtype, bool is_output) {
    Operand operand{.dtype = dtype, .is_output = is_output};
    for (const Side& side : box_) operand.stride_bytes.push_back(side.pitch * bytes_of(dtype));
    return add(std::move(operand), {true, index, bytes_of(dtype)});
  }

  void add_sources(Sweep& sweep) {
    std::map<int64_t, int64_t> by_state;
    for (Source& source : sweep.sources) {
      if (source.kind == Source::Kind::Operand) source.index = add_operand(source.index);
      if (source.kind != Source::Kind::State) continue;
      // A state may be several of the body's parameters.
      const auto [entry, is_new] = by_state.try_emplace(source.index);
      if (is_new) entry->second = add_scratch(source.index, stage_.state_dtypes()[source.index], false);
      source = {Source::Kind::Operand, entry->second};
    }
  }

  BoxMap compile(const CodeSource& code, Sweep sweep, bool streams_stores) && {
    static const Platform kOneCore = one_core(detect_host());
    Surroundings surroundings{.code = &code, .streams_stores = streams_stores};
    Cursor step(std::ssize(map_.operands));
    for (size_t i = 0; i < map_.operands.size(); ++i) {
      // Scratch is in cache already. In a panel's rows there is little to read ahead, so the next panel is prefetched.
      std::optional<int64_t>& ahead = surroundings.next_tile_bytes.emplace_back();
      if (result_.origins_[i].is_scratch) ahead = 0;
      if (result_.origins_[i].is_scratch || !result_.panels_) continue;
      step[Cursor::Addresses + i] = map_.operands[i].stride_bytes[0];
      ahead = step[Cursor::Addresses + i] * result_.panels_->depth;
    }
    if (result_.panels_) result_.panels_->step = step;
    map_.outputs = std::move(sweep);
    map_.verify();
    const Problem problem = problem_of(std::make_shared<const Stage>(std::move(map_)));
    result_.runner_ = runner_for(problem, tile_for_cpu(problem, kOneCore), surroundings);
    return std::move(result_);
  }

 private:
  int64_t add(Operand operand, Origin origin) {
    map_.operands.push_back(std::move(operand));
    result_.origins_.push_back(origin);
    return std::ssize(map_.operands) - 1;
  }

  const Stage& stage_;
  Sides box_;
  Stage map_;
  BoxMap result_;
};

BoxMap BoxMap::of_elements(const CodeSource& code, const Stage& stage, const std::vector<int64_t>& results,
                           const Sides& box) {
  Sweep sweep = stage.elements.with_results(results);
  Writer writer(stage, box, /*stores_scratch=*/true);
  writer.add_sources(sweep);
  for (const DType dtype : sweep.body.result_dtypes()) {
    const int64_t index = std::ssize(sweep.stores);
    sweep.stores.push_back({writer.add_scratch(index, dtype, true), index});
  }
  return std::move(writer).compile(code, std::move(sweep), false);
}

BoxMap BoxMap::of_outputs(const CodeSource& code, const Stage& stage, Sides box, bool streams_stores) {
  Sweep sweep = stage.outputs;
  // The loops follow the results, since strided loads from the cache cost less than strided stores to memory.
  if (!sweep.stores.empty()) {
    const auto stride = [&](const Side& side) { return std::abs(side.axis.stride_bytes[sweep.stores[0].operand]); };
    std::ranges::sort(box, std::greater(), stride);
  }
  Writer writer(stage, std::move(box), /*stores_scratch=*/false);
  for (Store& store : sweep.stores) store.operand = writer.add_operand(store.operand);
  writer.add_sources(sweep);
  return std::move(writer).compile(code, std::move(sweep), streams_stores);
}

uint64_t BoxMap::run(const Cursor& corner, Arrays arrays, RunMode mode) const {
  Cursor own(std::ssize(origins_));
  own[Cursor::Scalars] = corner[Cursor::Scalars];
  for (int64_t field = Cursor::Addresses; const Origin& origin : origins_)
    own[field++] = origin.is_scratch ? reinterpret_cast<intptr_t>(arrays.begin()[origin.index])
                                     : corner[Cursor::Addresses + origin.index];
  return panels_ ? run_panels(std::move(own), *panels_, mode) : run_map(own, mode);
}

uint64_t BoxMap::run_map(const Cursor& origin, RunMode mode) const {
  // A map needs no scratch, but being lent some tells it that its caller completes the streamed stores.
  std::byte lent{};
  return runner_->run(origin, mode, &lent) & ~(kOverflowed | kUnderflowed);
}

uint64_t BoxMap::run_panels(Cursor origin, const Panels& panels, RunMode mode) const {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  alignas(kCacheLineBytes) std::array<std::array<int64_t, kPanelElements>, kMaxArrays> memory;
  const Cursor arrays = origin;
  const auto transpose_all = [&](int64_t first) {
    for (int64_t field = Cursor::Addresses; const auto& [is_scratch, index, bytes] : origins_) {
      const int64_t address = arrays[field++] + first * bytes;
      const auto transpose = [&]<class Word>(Word* panel) {
        transpose_panel(panel, panels.depth, std::bit_cast<Word*>(address), panels.rows, panels.pitch,
                        panels.are_stored);
      };
      if (is_scratch)
        bytes == 4 ? transpose(reinterpret_cast<int32_t*>(memory[index].data())) : transpose(memory[index].data());
    }
  };
  for (size_t i = 0; i < origins_.size(); ++i) {
    if (origins_[i].is_scratch)
      origin[Cursor::Addresses + i] = reinterpret_cast<intptr_t>(memory[origins_[i].index].data());
  }
  uint64_t failed = 0;
  for (int64_t done = 0, first = 0; done < panels.length; done += panels.depth) {
    const int64_t next = std::min(done, panels.length - panels.depth);
    origin.advance(panels.step, next - std::exchange(first, next));
    if (!panels.are_stored) transpose_all(first);
    failed |= run_map(origin, mode);
    if (panels.are_stored) transpose_all(first);
  }
  return failed;
}

}  // namespace tilefold::cpu
