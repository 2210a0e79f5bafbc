#include "backend/ascend/plan/tensor_calls.h"

#include <algorithm>
#include <map>

#include "backend/ascend/plan/device_model.h"
#include "backend/ascend/plan/tensor_planes.h"
#include "scalar/builder.h"
#include "scalar/promotion.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

using Kind = TensorCall::Kind;

/// One word of a parameter or a result. A dense 64-bit integer has one place for both of its words.
struct Slot {
  bool is_dense() const { return is_copied(place.area) && bytes_of(place.dtype) != kWordBytes; }

  Place place;
  int64_t part = 0;
};
using Slots = std::vector<Slot>;

Slots slots_of(const Places& places) {
  Slots slots;
  for (const Place& place : places) {
    slots.push_back({place});
    if (bytes_of(place.dtype) == 2 * kWordBytes) slots.push_back({place, 1});
  }
  return slots;
}

DType widened(DType word) { return is_half(word) ? DType::Float32 : word; }

/// Takes and gives float32 in place of halves. A result that is dense is not rounded, since storing it does that.
Function with_wide_halves(const Function& function, const Slots& results) {
  Builder builder;
  Values wide;
  Values arguments;
  for (const DType word : function.params)
    arguments.push_back(cast(wide.emplace_back(builder.param(widened(word))), word));
  std::map<int, Value> replaced;
  for (int at = 0; at < std::ssize(function.instructions); ++at) {
    const Instruction& source = function.instructions[function.instructions[at].slots[0]];
    if (function.instructions[at].op == Op::Cast && source.op == Op::Param && is_half(source.dtype))
      replaced[at] = wide[source.immediate];
  }
  const Values values = builder.replay(function, arguments, replaced);
  Values given;
  for (const int at : function.results) {
    const Instruction& result = function.instructions[at];
    if (result.op == Op::Param) {
      given.push_back(wide[result.immediate]);
    } else if (result.op == Op::Cast && is_half(result.dtype) && results[given.size()].is_dense()) {
      given.push_back(values[result.slots[0]]);
    } else {
      given.push_back(cast(values[at], widened(result.dtype)));
    }
  }
  return builder.finish(given);
}

bool is_one_of(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

class Scheduler {
 public:
  Scheduler(const Function& function, Slots params, Slots results, Level level, std::span<PlanePool> work)
      : function_(with_wide_halves(function, results)),
        all_(function_.instructions),
        params_(std::move(params)),
        results_(std::move(results)),
        level_(level),
        work_(work) {
    for (const Instruction& instruction : all_) {
      Level home = instruction.op == Op::Param ? level_of(params_[instruction.immediate].place.area) : Level::Scalars;
      for (const int operand : instruction.operands()) {
        if (homes_[operand] != Level::Scalars)
          home = home == Level::Scalars || home == homes_[operand] ? homes_[operand] : Level::Elements;
      }
      homes_.push_back(home);
    }
  }

  TensorCalls of_chain(const LegalizedReduction& reduction) && {
    const size_t stored = results_.size() - reduction.planes();
    for (size_t i = 0; i < stored; ++i) {
      if (!results_[i].is_dense()) targets_.emplace(source_of(function_.results[i]), results_[i].place);
    }
    for (size_t i = 0; i < stored; ++i) store(i);
    size_t first = stored;
    for (const LegalizedMonoid& monoid : reduction.monoids) {
      fold(monoid, &monoid - reduction.monoids.data(), first);
      first += monoid.identity.size();
    }
    return std::move(calls_);
  }

  /// A result goes straight to its plane only once the parameters that may lie there have been read.
  TensorCalls of_routine() && {
    for (size_t i = 0; i < results_.size(); ++i) {
      const int at = source_of(function_.results[i]);
      if (all_[at].op != Op::Param && may_overwrite(results_[i].place.plane, at))
        targets_.emplace(at, results_[i].place);
    }
    for (int at = 0; at < std::ssize(all_); ++at) {
      if (homes_[at] != Level::Scalars) operand(at, level_);
    }
    std::vector<TensorOperand> values;
    for (const int at : function_.results) {
      TensorOperand& value = values.emplace_back(operand(at, level_));
      const bool is_given = all_[source_of(at)].op == Op::Param;
      if (is_given && value.place.plane != results_[values.size() - 1].place.plane) value = {moved(value, level_)};
    }
    for (size_t i = 0; i < results_.size(); ++i) move_to(results_[i].place, values[i], level_);
    return std::move(calls_);
  }

 private:
  /// A bitcast shares its operand's plane.
  int source_of(int at) const { return all_[at].op == Op::Bitcast ? source_of(all_[at].slots[0]) : at; }

  bool may_overwrite(int64_t plane, int writer) const {
    const auto lies_there = [&](int at) {
      const Instruction& source = all_[source_of(at)];
      return source.op == Op::Param && params_[source.immediate].place.plane == plane;
    };
    const bool is_in_place = is_one_of(all_[writer].op, {Op::Add, Op::Sub, Op::Mul, Op::Max, Op::Min, Op::Select});
    for (int at = is_in_place ? writer + 1 : writer; at < std::ssize(all_); ++at) {
      if (std::ranges::any_of(all_[at].operands(), lies_there)) return false;
    }
    return std::ranges::none_of(function_.results, lies_there);
  }

  /// The value as a scalar, or in a plane of the level that it is computed at. A value that is the same everywhere is
  /// computed at its user's level, and so is a mask, since no call broadcasts bits.
  TensorOperand operand(int at, Level user) {
    const Instruction& instruction = all_[at];
    if (instruction.op == Op::Constant)
      return {{Area::Scalars, 0, instruction.dtype}, Number{instruction.dtype, instruction.immediate}};
    if (instruction.op == Op::Bitcast) {
      TensorOperand same = operand(instruction.slots[0], user);
      same.place.dtype = instruction.dtype;
      return same;
    }
    if (instruction.op == Op::Param && !params_[instruction.immediate].is_dense()) {
      Place place = params_[instruction.immediate].place;
      place.dtype = instruction.dtype;
      return {place};
    }
    const Level level = homes_[at] == Level::Scalars || instruction.dtype == DType::Bool ? user : homes_[at];
    if (!computed_.contains({at, level})) computed_[{at, level}] = compute(at, level);
    return {computed_.at({at, level})};
  }

  /// The value in a plane of this very level. Where planes are large, a scalar is filled in afresh for each use, so
  /// that it takes none between them.
  TensorOperand tensor(int at, Level level) {
    TensorOperand value = operand(at, level);
    if (value.is_scalar() && level != Level::Outputs) return {moved(value, level)};
    if (level_of(value.place.area) == level) return value;
    const auto [spread, is_new] = broadcasts_.try_emplace({at, level});
    if (is_new) spread->second = moved(value, level);
    return {spread->second};
  }

  Place moved(const TensorOperand& value, Level level) {
    Place place = pool(level).take(value.place.dtype, value.constant ? "constant" : value.place.name);
    place.buffer = value.place.buffer;
    move_to(place, value, level);
    return place;
  }

  void move_to(Place place, const TensorOperand& value, Level level) {
    place.dtype = value.place.dtype;
    if (place.area != value.place.area || place.plane != value.place.plane)
      calls_.push_back({Kind::Move, level, {place}, {value}});
  }

  Place compute(int at, Level level) {
    const Instruction& instruction = all_[at];
    TensorCall call{.level = level, .op = instruction.op};
    Place result;
    if (instruction.op == Op::Param) {
      const auto& [place, part] = params_[instruction.immediate];
      call = {.kind = Kind::Load, .level = level, .operands = {{place}}, .part = part};
      call.spare_planes = bytes_of(place.dtype) == 1 ? 1 : 0;
      result = pool(level).take(instruction.dtype, place.name);
      result.buffer = place.buffer;
    } else {
      call.operands = operands_of(instruction, level);
      result = pool(level).take(instruction.dtype, noun_for(instruction.op));
    }
    if (const auto target = targets_.find(at); target != targets_.end() && level == level_) result = target->second;
    result.dtype = instruction.dtype;
    call.results = {result};
    calls_.push_back(std::move(call));
    return result;
  }

  /// Leaves as it is each operand that the operation's calls can take as a scalar or a broadcast.
  std::vector<TensorOperand> operands_of(const Instruction& instruction, Level level) {
    const Op op = instruction.op;
    auto [a, b, c] = instruction.slots;
    const auto rank = [&](int at) {
      const TensorOperand x = operand(at, level);
      return x.is_scalar() ? 0 : 1 + static_cast<int>(level_of(x.place.area) == level);
    };
    constexpr int kScalar = 0;
    constexpr int kBroadcast = 1;
    constexpr int kTensor = 2;
    const auto unless = [&](bool stays, int at) { return stays ? operand(at, level) : tensor(at, level); };
    if (is_one_of(op, {Op::Add, Op::Mul, Op::Max, Op::Min})) {
      if (rank(a) < rank(b)) std::swap(a, b);
      return {tensor(a, level), operand(b, level)};
    }
    if (op == Op::Sub || op == Op::Div) {
      const bool negates = op == Op::Sub && (is_float(instruction.dtype) || all_[b].op == Op::Constant);
      const bool flips = rank(a) == kBroadcast && rank(b) == kTensor;
      return {unless(flips, a), unless(rank(b) != kScalar || negates, b)};
    }
    if (is_one_of(op, {Op::Eq, Op::Ne, Op::Lt, Op::Le})) {
      const bool is_scalar_last = rank(b) == kScalar;
      return {unless(rank(a) == kScalar && !is_scalar_last, a), unless(is_scalar_last, b)};
    }
    if (op == Op::ShiftLeft || op == Op::ShiftRight) return {tensor(a, level), operand(b, level)};
    if (op == Op::Select) {
      const bool takes_scalar = rank(c) == kScalar && is_float(instruction.dtype);
      return {tensor(a, level), tensor(b, level), unless(takes_scalar, c)};
    }
    std::vector<TensorOperand> tensors;
    for (const int at : instruction.operands()) tensors.push_back(tensor(at, level));
    return tensors;
  }

  void store(size_t result) {
    const Slot& slot = results_[result];
    const int at = function_.results[result];
    if (!slot.is_dense()) return move_to(slot.place, operand(at, level_), level_);
    if (slot.part > 0) return;
    TensorCall call{Kind::Store, level_, {slot.place}, {tensor(at, level_)}};
    const int64_t bytes = bytes_of(slot.place.dtype);
    if (bytes > kWordBytes) call.operands.push_back(tensor(function_.results[result + 1], level_));
    // As kit/membase/conversions.h has them.
    const std::map<int64_t, int64_t> spares_by_size = {{1, 2}, {2, 1}, {8, 4}};
    call.spare_planes = is_half(slot.place.dtype) ? 0 : spares_by_size.at(bytes);
    calls_.push_back(std::move(call));
  }

  void fold(const LegalizedMonoid& monoid, int64_t index, size_t first) {
    TensorCall call{.kind = Kind::Fold, .part = index};
    const int64_t words = std::ssize(monoid.identity);
    for (size_t i = first; i < first + words; ++i) {
      call.results.push_back(results_[i].place);
      call.results.back().dtype = all_[function_.results[i]].dtype;
      // The sum of a scalar is a product, and Merger copies each state anyway.
      const bool stays =
          !folds_in_hardware(monoid) || (monoid.plain_op == Op::Add && all_[function_.results[i]].op == Op::Constant);
      call.operands.push_back(stays ? operand(function_.results[i], level_) : tensor(function_.results[i], level_));
    }
    const int64_t plain_spares = call.operands[0].is_scalar() ? 0 : 1;
    call.spare_planes = folds_in_hardware(monoid) ? plain_spares : 3 * words + routine_of(monoid).spare_planes;
    calls_.push_back(std::move(call));
  }

  PlanePool& pool(Level level) const { return work_[static_cast<size_t>(level)]; }

  Function function_;
  const std::vector<Instruction>& all_;
  Slots params_;
  Slots results_;
  Level level_;
  std::span<PlanePool> work_;
  std::vector<Level> homes_;  ///< For each instruction, the outermost level at which it has one value.
  std::map<int, Place> targets_;
  std::map<std::pair<int, Level>, Place> computed_;
  std::map<std::pair<int, Level>, Place> broadcasts_;
  TensorCalls calls_;
};

}  // namespace

TensorCalls tensor_calls_of(const VectorCall& chain, std::span<PlanePool> work) {
  return Scheduler(chain.body, slots_of(chain.params), slots_of(chain.results), chain.level, work)
      .of_chain(chain.reduction);
}

TensorRoutine routine_of(const Function& function, int64_t first_set) {
  const auto slot = [](Area area, int64_t word, const char* name) {
    return Slot{{area, word * kWordBytes, DType::UInt32, name}};
  };
  Slots params;
  Slots results;
  for (int64_t i = 0; i < std::ssize(function.params); ++i)
    params.push_back(i < first_set ? slot(Area::In, i, "earlier") : slot(Area::States, i - first_set, "later"));
  for (int64_t i = 0; i < std::ssize(function.results); ++i) results.push_back(slot(Area::Out, i, "result"));
  PlanePool work(Area::Work);
  TensorRoutine routine{Scheduler(function, params, results, Level::Elements, {&work, 1}).of_routine()};
  routine.spare_planes = assign_planes(routine.calls);
  return routine;
}

TensorRoutine routine_of(const LegalizedMonoid& monoid) {
  return routine_of(monoid.combine, std::ssize(monoid.identity));
}

bool folds_in_hardware(const LegalizedMonoid& monoid) {
  return monoid.plain_op && monoid.identity[0].dtype == DType::Float32;
}

}  // namespace tilefold
