#include "backend/cpu/sort/box_map.h"

#include <algorithm>

#include "backend/cpu/plan/kernel_tiling.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "platform/host.h"

namespace tilefold::cpu {

class BoxMap::Writer {
 public:
  Writer(const Stage& stage, const Sides& box) : stage_(stage), box_(box), map_{.name = stage.name} {
    for (const Side& side : box) map_.shape.push_back(side.axis.extent);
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
    return add(std::move(operand), {true, index});
  }

  void add_sources(Sweep& sweep) {
    for (Source& source : sweep.sources) {
      if (source.kind == Source::Kind::Operand) source.index = add_operand(source.index);
      if (source.kind == Source::Kind::State)
        source = {Source::Kind::Operand, add_scratch(source.index, stage_.state_dtypes()[source.index], false)};
    }
  }

  BoxMap compile(Sweep sweep, bool streams_stores) && {
    map_.outputs = std::move(sweep);
    map_.verify();
    const Problem problem = problem_of(std::make_shared<const Stage>(std::move(map_)));
    Surroundings surroundings{.streams_stores = streams_stores};
    // Scratch is in cache already.
    for (const Origin& origin : result_.origins_)
      surroundings.next_tile_bytes.push_back(origin.is_scratch ? std::optional<int64_t>(0) : std::nullopt);
    static const Platform kOneCore = one_core(detect_host());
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
  const Sides& box_;
  Stage map_;
  BoxMap result_;
};

BoxMap BoxMap::of_keys(const Stage& stage, const Sides& box) {
  const SortStage& sort = *stage.as<SortStage>();
  Sweep sweep = stage.elements.with_results(sort.label ? std::vector{sort.key, *sort.label} : std::vector{sort.key});
  Writer writer(stage, box);
  writer.add_sources(sweep);
  for (int64_t i = 0; const DType dtype : sweep.body.result_dtypes()) {
    sweep.stores.push_back({writer.add_scratch(i, dtype, true), i});
    ++i;
  }
  return std::move(writer).compile(std::move(sweep), false);
}

BoxMap BoxMap::of_outputs(const Stage& stage, Sides box, bool streams_stores) {
  Sweep sweep = stage.outputs;
  // The loops follow the results, since strided loads from the cache cost less than strided stores to memory.
  if (!sweep.stores.empty()) {
    const auto stride = [&](const Side& side) { return std::abs(side.axis.stride_bytes[sweep.stores[0].operand]); };
    std::ranges::stable_sort(box, std::greater(), stride);
  }
  Writer writer(stage, box);
  for (Store& store : sweep.stores) store.operand = writer.add_operand(store.operand);
  writer.add_sources(sweep);
  return std::move(writer).compile(std::move(sweep), streams_stores);
}

uint64_t BoxMap::run(const Cursor& corner, std::initializer_list<const void*> arrays, RunMode mode) const {
  Cursor own(std::ssize(origins_));
  own[Cursor::Scalars] = corner[Cursor::Scalars];
  for (int64_t field = Cursor::Addresses; const auto [is_scratch, index] : origins_)
    own[field++] = is_scratch ? reinterpret_cast<intptr_t>(arrays.begin()[index]) : corner[Cursor::Addresses + index];
  // A map needs no scratch, but being lent some tells it that its caller completes the streamed stores.
  std::byte lent{};
  return runner_->run(own, mode, &lent) & ~(kOverflowed | kUnderflowed);
}

}  // namespace tilefold::cpu
