#include "backend/cpu/sort/ranks.h"

#include <algorithm>

#include "backend/cpu/runtime/schedule.h"

namespace tilefold::cpu {

Levels::Levels(const Problem& problem)
    : stage_(problem.stage),
      sweep_(stage_->elements.with_results({stage_->as<SortStage>()->level})),
      step_(step_along(problem.order_as<SortOrder>().levels)),
      count_(problem.order_as<SortOrder>().levels.extent) {
  // The first evaluation of a maths function builds it, which a prepared call may not do.
  for (const Instruction& instruction : sweep_.body.instructions) {
    if (is_maths(instruction.op))
      evaluate(instruction, {Number{instruction.dtype}, Number{instruction.dtype}, Number{instruction.dtype}});
  }
}

LevelValues Levels::at(Cursor origin) const {
  const auto load = [&](const Source& source, DType dtype) {
    if (source.kind == Source::Kind::Scalar)
      return Number{dtype, std::bit_cast<const uint64_t*>(origin[Cursor::Scalars])[source.index]};
    const Operand& operand = stage_->operands[source.index];
    const int64_t address = origin[Cursor::Addresses + source.index];
    return operand.is_index() ? Number::from_signed(dtype, address)
                              : Number::load(dtype, std::bit_cast<const void*>(address), operand.byte_swapped);
  };
  LevelValues levels;
  for (; std::ssize(levels) < count_; origin.advance(step_, 1)) {
    WorkVector<Number> arguments;
    for (const Source& source : sweep_.sources) arguments.push_back(load(source, sweep_.body.params[arguments.size()]));
    levels.push_back(first_result(sweep_.body, arguments));
  }
  return levels;
}

int64_t RankTable::rank_at(int64_t count, size_t level) const {
  return first_result(rank_, std::array{Number::from_signed(DType::Int64, count), levels_[level]}).as_signed();
}

const WantedRanks& RankTable::wanted(int64_t count) {
  const auto [entry, is_new] = by_count_.try_emplace(count);
  auto& [ranks, places] = entry->second;
  if (!is_new) return entry->second;
  for (size_t level = 0; level < levels_.size(); ++level) {
    const int64_t rank = places.emplace_back(rank_at(count, level));
    ranks.insert(ranks.end(), {rank, std::min(rank + 1, count - 1)});
  }
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  for (int64_t& place : places) place = std::ranges::lower_bound(ranks, place) - ranks.begin();
  return entry->second;
}

}  // namespace tilefold::cpu
