#include "backend/cpu/plan/pairwise_body.h"

#include <map>
#include <set>

#include "scalar/builder.h"

namespace tilefold::cpu {
namespace {

/// What a value varies with, as bits.
enum Sides : uint8_t { Neither, Column, Row, Both };

std::vector<int> sides_of_instructions(const Sweep& sweep, const Accesses& accesses) {
  std::vector<int> sides;
  for (const Instruction& instruction : sweep.body.instructions) {
    int own = Neither;
    for (const int operand : instruction.operands()) own |= sides[operand];
    if (instruction.op == Op::Param) {
      const auto [kind, index] = sweep.sources[instruction.immediate];
      if (kind == Source::Kind::Operand) own = accesses[index].step == 0 ? Row : Column;
    }
    sides.push_back(own);
  }
  return sides;
}

/// The last instructions that vary with only this side.
std::vector<int> frontier(const Function& body, const std::vector<int>& sides, Sides side) {
  std::set<int> used(body.results.begin(), body.results.end());
  for (size_t at = 0; at < sides.size(); ++at) {
    const std::span<const int> operands = body.instructions[at].operands();
    if (sides[at] == Both) used.insert(operands.begin(), operands.end());
  }
  std::erase_if(used, [&](int at) { return sides[at] != side; });
  return {used.begin(), used.end()};
}

}  // namespace

PairwiseBody::PairwiseBody(const Sweep& elements, const Accesses& accesses) {
  const Function& body = elements.body;
  const std::vector<int> sides = sides_of_instructions(elements, accesses);
  Builder pair;
  const Values sources = pair.params(body.params);
  std::map<int, Value> given;
  const auto part_for = [&](Sides side) {
    Function part = body;
    part.results = frontier(body, sides, side);
    for (const int at : part.results) given[at] = pair.param(body.instructions[at].dtype);
    Builder pruned;
    return pruned.finish(pruned.call(part, pruned.params(body.params)));
  };
  of_column = part_for(Column);
  of_row = part_for(Row);
  of_pair = pair.finish(results_among(pair.replay(body, sources, given), body));
}

}  // namespace tilefold::cpu
