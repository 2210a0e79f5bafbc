#include "fusion/networks.h"

#include <algorithm>
#include <map>

#include "algebra/sorting_network.h"
#include "scalar/evaluate.h"
#include "scalar/sort_keys.h"

namespace tilefold {
namespace {

// The map repeats the sweep over elements for each key, and the sweep over outputs for each level. These limit its
// size.
constexpr int64_t kMaxNetworkLoads = 2 * kMaxNetworkKeys;
constexpr int64_t kMaxNetworkLevels = 8;
constexpr int64_t kMaxRepeatedCost = 2048;

AxisSet axes_of_keys(const Stage& stage) { return AxisSet(stage.reduced).reset(0); }

bool suits_a_network(const Stage& stage, int64_t min_rows) {
  const auto* sort = stage.as<SortStage>();
  if (sort == nullptr || !std::holds_alternative<Selection>(sort->query) || stage.is_empty() || stage.outputs.outline)
    return false;
  const int64_t length = element_count(stage.shape, axes_of_keys(stage));
  const int64_t levels = stage.shape[0];
  if (length > kMaxNetworkKeys || levels > kMaxNetworkLevels || element_count(stage.shape, ~stage.reduced) < min_rows)
    return false;
  int64_t loads = 0;
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    const auto moves_along = [&](int64_t axis) { return stage.operands[i].stride_bytes[axis] != 0; };
    if (stage.elements.loads(i) && std::ranges::any_of(list_of(axes_of_keys(stage)), moves_along)) loads += length;
  }
  return loads <= kMaxNetworkLoads &&
         length * stage.elements.body.cost() + levels * stage.outputs.body.cost() <= kMaxRepeatedCost;
}

class NetworkWriter {
 public:
  explicit NetworkWriter(const Stage& stage)
      : stage_(stage),
        sort_(*stage.as<SortStage>()),
        selection_(std::get<Selection>(sort_.query)),
        length_(element_count(stage.shape, axes_of_keys(stage))),
        map_{.name = stage.name, .tile_axes = stage.tile_axes} {
    Extents shape = stage.extents();
    for (const int64_t axis : list_of(stage.reduced)) shape[axis] = 1;
    map_.set_extents(shape);
  }

  Stage write() && {
    load_keys();
    for (const auto [low, high] : sorting_network(static_cast<int>(length_)))
      keys_[high] = apply(Op::Max, {std::exchange(keys_[low], apply(Op::Min, {keys_[low], keys_[high]})), keys_[high]});
    Values results;
    std::map<size_t, Value> checks;
    for (int64_t index = 0; index < stage_.shape[0]; ++index) {
      const Dims point = point_at(index, 0);
      const Values values =
          values_at(stage_.outputs, point, states_for(values_at(stage_.elements, point)[sort_.level]));
      for (const Store& store : stage_.outputs.stores) {
        map_.outputs.stores.push_back({std::ssize(map_.operands), std::ssize(results)});
        map_.operands.push_back(operand_at(store.operand, point));
        results.push_back(values[store.value]);
      }
      for (size_t i = 0; const Check& check : stage_.outputs.checks) {
        Value& holds = checks.emplace(i++, values[check.value]).first->second;
        holds = holds & values[check.value];
      }
    }
    for (const auto& [i, holds] : checks) {
      map_.outputs.checks.push_back({std::ssize(results), stage_.outputs.checks[i].message});
      results.push_back(holds);
    }
    map_.outputs.body = builder_.finish(results);
    map_.verify();
    return std::move(map_);
  }

 private:
  Dims point_at(int64_t level, int64_t key) const {
    Dims point(std::vector<int64_t>(stage_.shape.size()));
    point[0] = level;
    for (int64_t axis = point.size(); axis-- > 1;) {
      if (!stage_.reduced[axis]) continue;
      point[axis] = key % stage_.shape[axis];
      key /= stage_.shape[axis];
    }
    return point;
  }

  Operand operand_at(int64_t index, const Dims& point) const {
    Operand operand = stage_.operands[index];
    Extent offset = operand.offset();
    Extents strides = operand.strides();
    for (const int64_t axis : list_of(stage_.reduced)) offset += std::exchange(strides[axis], 0) * point[axis];
    operand.set_layout(offset, strides);
    return operand;
  }

  Value param_for(Source source, DType dtype, const Dims& point) {
    if (source.kind == Source::Kind::Operand) {
      const Operand operand = operand_at(source.index, point);
      source.index = std::ranges::find(map_.operands, operand) - map_.operands.begin();
      if (source.index == std::ssize(map_.operands)) map_.operands.push_back(operand);
    }
    std::vector<Source>& sources = map_.outputs.sources;
    if (const auto known = std::ranges::find(sources, source); known != sources.end())
      return params_[known - sources.begin()];
    sources.push_back(source);
    return params_.emplace_back(builder_.param(dtype));
  }

  Values values_at(const Sweep& sweep, const Dims& point, const Values& states = {}) {
    Values arguments;
    for (const Source& source : sweep.sources) {
      const DType dtype = sweep.body.params[arguments.size()];
      arguments.push_back(source.kind == Source::Kind::State ? states[source.index] : param_for(source, dtype, point));
    }
    return builder_.call(sweep.body, arguments);
  }

  void load_keys() {
    count_ = builder_.constant(Number::from_signed(stage_.state_dtypes()[0], length_));
    for (int64_t i = 0; i < length_; ++i) {
      const Values values = values_at(stage_.elements, point_at(0, i));
      const Value key = keys_.emplace_back(values[sort_.key]);
      if (selection_.gaps == Selection::Gaps::None) continue;
      const Value is_gap = sort_.label ? values[*sort_.label] < 0 : key == gap_key(builder_, key.dtype);
      count_ = count_ + select(is_gap, key.like(-1), key.like(0));
    }
  }

  /// If the level is a constant, so is the rank for each count, and most of the network falls away.
  Values states_for(Value level) {
    const bool skips_gaps = selection_.gaps == Selection::Gaps::Skipped;
    const Value ranked = skips_gaps ? count_ : count_.like(static_cast<double>(length_));
    Value lower = keys_[0];
    Value upper = keys_[std::min<int64_t>(1, length_ - 1)];
    const auto take_if = [&](Value condition, int64_t rank) {
      lower = select(condition, keys_[rank], lower);
      upper = select(condition, keys_[std::min(rank + 1, length_ - 1)], upper);
    };
    if (const std::optional<Number> fixed = level.constant()) {
      for (int64_t count = skips_gaps ? 1 : length_, taken = 0; count <= length_; ++count) {
        const int64_t rank =
            evaluate(selection_.rank, std::array{Number::from_signed(DType::Int64, count), *fixed})[0].as_signed();
        if (rank != std::exchange(taken, rank)) take_if(ranked > static_cast<double>(count - 1), rank);
      }
    } else {
      const Value rank =
          cast(builder_.call(selection_.rank, std::array{cast(ranked, DType::Int64), level})[0], ranked.dtype);
      for (int64_t i = 1; i < length_; ++i) take_if(rank == static_cast<double>(i), i);
    }
    return {lower, upper, cast(count_, DType::Int64)};
  }

  const Stage& stage_;
  const SortStage& sort_;
  const Selection& selection_;
  int64_t length_;
  Stage map_;
  Builder builder_;
  Values params_;
  Values keys_;
  Value count_;
};

}  // namespace

void write_selections_as_networks(Program& program, int64_t min_rows) {
  for (Kernel& kernel : program.kernels) {
    for (std::shared_ptr<const Stage>& stage : kernel.stages) {
      if (suits_a_network(*stage, min_rows)) stage = std::make_shared<const Stage>(NetworkWriter(*stage).write());
    }
  }
}

}  // namespace tilefold
