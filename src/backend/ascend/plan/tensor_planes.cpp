#include "backend/ascend/plan/tensor_planes.h"

#include <algorithm>
#include <limits>
#include <map>

#include "backend/ascend/plan/tensor_calls.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

bool is_work(const Place& place) {
  return place.area != Area::Scalars && place.area == work_area_of(level_of(place.area));
}

/// A source and a target may be one plane only if their elements have one size.
bool may_write_over(const TensorCall& call, const Place& operand) {
  const auto size = [](const Place& place) { return place.dtype == DType::Bool ? 0 : bytes_of(place.dtype); };
  return call.kind == TensorCall::Kind::Apply && size(operand) == size(call.results[0]);
}

class Allocator {
 public:
  void add(TensorCall& call) {
    Step& step = steps_.emplace_back(Step{&call});
    // The last operand comes first, because a multiply-add writes over its addend.
    for (size_t i = call.operands.size(); i-- > 0;) add(step.operands, call.operands[i].place);
    for (Place& result : call.results) add(step.results, result);
  }

  void add(VectorCalls& calls) {
    for (VectorCall& call : calls) {
      if (call.kind == VectorCall::Kind::Chain) {
        for (TensorCall& each : call.tensor_calls) add(each);
        continue;
      }
      Step& step = steps_.emplace_back(Step{call.tensor_calls.empty() ? nullptr : call.tensor_calls.data()});
      for (Places* places : {&call.params, &call.results}) {
        for (Place& place : *places) add(step.results, place);
      }
    }
  }

  /// For a value that is computed once, and read at every tile.
  void keep(const Place& place) { last_uses_[key_of(place)] = std::numeric_limits<size_t>::max(); }

  void run() {
    for (size_t at = 0; at < steps_.size(); ++at) run(steps_[at], at);
  }

  int64_t planes_in(Area area) { return std::ssize(holders_[area]); }

 private:
  using Key = std::pair<Area, int64_t>;
  static constexpr int64_t kFree = -1;

  struct Step {
    TensorCall* call = nullptr;
    std::vector<Place*> operands = {};
    std::vector<Place*> results = {};
  };

  static Key key_of(const Place& place) { return {place.area, place.plane}; }

  void add(std::vector<Place*>& places, Place& place) {
    if (!is_work(place)) return;
    places.push_back(&place);
    last_uses_[key_of(place)] = steps_.size() - 1;
  }

  void run(const Step& step, size_t at) {
    for (const Place* result : step.results) {
      if (numbers_.contains(key_of(*result))) continue;
      const auto reused = std::ranges::find_if(step.operands, [&](const Place* x) {
        return x->area == result->area && last_uses_.at(key_of(*x)) == at && may_write_over(*step.call, *x);
      });
      const int64_t number = reused != step.operands.end() ? numbers_.at(key_of(**reused)) : find_free(result->area, 1);
      holders_[result->area][number] = result->plane;
      numbers_[key_of(*result)] = number;
    }
    if (step.call != nullptr && step.call->spare_planes > 0) {
      const Area area = work_area_of(step.call->level);
      step.call->spare = {area, find_free(area, step.call->spare_planes) * kWordBytes};
    }
    for (const auto* places : {&step.operands, &step.results}) {
      for (Place* place : *places) {
        const int64_t number = numbers_.at(key_of(*place));
        int64_t& holder = holders_[place->area][number];
        if (holder == place->plane && last_uses_.at(key_of(*place)) == at) holder = kFree;
        place->plane = number * kWordBytes;
      }
    }
  }

  /// The first of this many free planes in a row. The area grows if it has no such run.
  int64_t find_free(Area area, int64_t count) {
    std::vector<int64_t>& holders = holders_[area];
    int64_t first = 0;
    for (int64_t number = 0; number < std::ssize(holders) && number < first + count; ++number) {
      if (holders[number] != kFree) first = number + 1;
    }
    if (first + count > std::ssize(holders)) holders.resize(first + count, kFree);
    return first;
  }

  std::vector<Step> steps_;
  std::map<Key, size_t> last_uses_;
  std::map<Key, int64_t> numbers_;
  std::map<Area, std::vector<int64_t>> holders_;  ///< For each plane, the old number of the value in it.
};

/// The planes of elements and of outputs that kit/membase/intervals.h lays out.
std::pair<int64_t, int64_t> planes_for(const ScanLoop& scan, bool is_sequential) {
  const int64_t words = std::ssize(scan.monoid.identity);
  const int64_t carries = std::ssize(scan.advance.results);
  const int64_t finishing = routine_of(scan.finish, carries).spare_planes;
  const int64_t elements = words + std::max(words + 1, carries + std::ssize(scan.finish.results)) +
                           std::max(finishing, routine_of(scan.monoid).spare_planes);
  return {is_sequential ? 0 : elements,
          words + 1 + std::max(finishing, routine_of(scan.advance, carries).spare_planes)};
}

}  // namespace

void assign_planes(VectorStage& stage) {
  Allocator allocator;
  auto* const resident = std::get_if<ResidentLoop>(&stage.loop);
  auto* const scan = std::get_if<ScanLoop>(&stage.loop);
  if (resident != nullptr) {
    allocator.add(resident->on_shared);
    allocator.add(resident->plain);
  }
  if (scan != nullptr) {
    allocator.add(scan->first_carry);
    allocator.add(scan->total);
  }
  allocator.add(stage.before);
  allocator.add(stage.after);
  for (size_t i = 0; resident != nullptr && i < resident->on_shared.size(); ++i)
    allocator.keep(resident->on_shared[i].results[0]);
  allocator.run();

  auto [elements, outputs] = scan != nullptr ? planes_for(*scan, stage.is_sequential) : std::pair<int64_t, int64_t>();
  for (const LegalizedMonoid& monoid : stage.reduction.monoids)
    outputs = std::max(outputs, routine_of(monoid).spare_planes);
  const auto set = [&](Area area, int64_t least) {
    stage.footprint[static_cast<size_t>(area)] = std::max(allocator.planes_in(area), least) * kWordBytes;
  };
  set(Area::Work, elements);
  set(Area::SharedWork, 0);
  set(Area::PostWork, outputs);
}

int64_t assign_planes(TensorCalls& calls) {
  Allocator allocator;
  for (TensorCall& call : calls) allocator.add(call);
  allocator.run();
  return allocator.planes_in(Area::Work);
}

}  // namespace tilefold
