#include "backend/plan/vector_functions.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace tilefold {
namespace {

/// Lists the body's operations on vectors, and knows how long each value stays alive. A `place` indexes that list.
class Liveness {
 public:
  explicit Liveness(const Sweep& sweep)
      : body_(sweep.body), users_(body_.instructions.size()), has_buffer_(users_.size()) {
    std::vector<bool> is_vector(users_.size());
    for (int at = 0; at < std::ssize(users_); ++at) {
      const Instruction& instruction = body_.instructions[at];
      if (instruction.op == Op::Param) {
        const Source::Kind kind = sweep.sources[instruction.immediate].kind;
        is_vector[at] = kind != Source::Kind::Scalar;
        has_buffer_[at] = kind == Source::Kind::Operand;
      } else if (std::ranges::any_of(instruction.operands(), [&](int operand) { return is_vector[operand]; })) {
        for (const int operand : instruction.operands()) users_[operand].insert(size());
        is_vector[at] = has_buffer_[at] = true;
        operations_.push_back(at);
      }
    }
    for (const int result : body_.results) users_[result].insert(size());
  }

  int64_t size() const { return std::ssize(operations_); }
  int instruction(int64_t place) const { return operations_[place]; }
  Op op(int64_t place) const { return body_.instructions[operations_[place]].op; }

  /// The buffers in use during the chain [first, end): those `alive` at its start, and those that it reads or writes.
  std::set<int> during(std::set<int> alive, int64_t first, int64_t end) const {
    for (int64_t place = first; place < end; ++place) {
      const int at = operations_[place];
      for (const int operand : body_.instructions[at].operands()) {
        if (has_buffer_[operand] && body_.instructions[operand].op == Op::Param) alive.insert(operand);
      }
      if (is_needed_from(at, end)) alive.insert(at);
    }
    return alive;
  }

  std::set<int> after(const std::set<int>& alive, int64_t first, int64_t end) const {
    std::set<int> left = during(alive, first, end);
    std::erase_if(left, [&](int value) { return !is_needed_from(value, end); });
    return left;
  }

  /// The number of an operation's consumers, if it has several or one lies past `end`. Otherwise 0.
  int64_t fork_width(int64_t place, int64_t end) const {
    const int at = operations_[place];
    return users_[at].size() > 1 || is_needed_from(at, end) ? std::ssize(users_[at]) : 0;
  }

  /// Whether the chain's values fit in registers. A constant or a scalar takes one throughout, unless it is an operand
  /// of an instruction that has a scalar form.
  bool fits(int64_t first, int64_t end, RegisterFile registers) const {
    std::map<int, std::pair<int64_t, int64_t>> lives;
    for (int64_t place = first; place < end; ++place) {
      const int at = operations_[place];
      const Op own = op(place);
      const bool takes_scalar = own != Op::Select && own != Op::Fma && own != Op::Div && own != Op::Sub &&
                                own != Op::And && own != Op::Or && own != Op::Xor;
      for (const int operand : body_.instructions[at].operands()) {
        if (has_buffer_[operand]) {
          lives.try_emplace(operand, place, place).first->second.second = place;
        } else if (!takes_scalar) {
          lives[operand] = {first, end - 1};
        }
      }
      lives[at] = {place, place};
    }
    std::vector<RegisterFile> changes(end - first + 1);
    for (const auto& [value, life] : lives) {
      const auto kind = body_.instructions[value].dtype == DType::Bool ? &RegisterFile::masks : &RegisterFile::vectors;
      ++(changes[life.first - first].*kind);
      --(changes[life.second + 1 - first].*kind);
    }
    return std::ranges::all_of(changes, [&](const RegisterFile& change) {
      registers = {registers.vectors - change.vectors, registers.masks - change.masks};
      return registers.vectors >= 0 && registers.masks >= 0;
    });
  }

  /// At the end every result lies in a buffer, even one that no operation made.
  int64_t final_buffers() const { return std::ssize(std::set(body_.results.begin(), body_.results.end())); }

 private:
  bool is_needed_from(int value, int64_t place) const {
    return !users_[value].empty() && *users_[value].rbegin() >= place;
  }

  const Function& body_;
  std::vector<int> operations_;
  std::vector<std::set<int64_t>> users_;
  std::vector<bool> has_buffer_;
};

int64_t longest_chain_end(const Liveness& liveness, int64_t first, const Platform& platform,
                          std::optional<RegisterFile> registers) {
  const auto fuses = [&](int64_t place) {
    return platform.vector_ops.empty() || std::ranges::count(platform.vector_ops, info_of(liveness.op(place)).name) > 0;
  };
  const int64_t last =
      platform.max_chain == 0 ? liveness.size() : std::min(liveness.size(), first + platform.max_chain);
  int64_t end = first + 1;
  while (end < last && fuses(first) && fuses(end)) ++end;
  if (!registers || liveness.fits(first, end, *registers)) return end;
  // A longer chain never needs fewer registers.
  const auto ends = std::views::iota(first + 2, end + 1);
  return *std::ranges::partition_point(ends, [&](int64_t at) { return liveness.fits(first, at, *registers); }) - 1;
}

/// Ends the chain just after the operation with the most consumers. A tie goes to the later one, for a longer chain.
int64_t split_end(const Liveness& liveness, int64_t first, int64_t end) {
  int64_t widest = first;
  for (int64_t place = first; place + 1 < end; ++place) {
    if (liveness.fork_width(place, end) >= liveness.fork_width(widest, end)) widest = place;
  }
  return widest + 1;
}

}  // namespace

VectorFunctions partition(const Sweep& sweep, const Platform& platform, std::optional<int64_t> max_buffers,
                          std::optional<RegisterFile> registers) {
  const Liveness liveness(sweep);
  VectorFunctions result{{}, liveness.final_buffers(), liveness.final_buffers()};
  std::set<int> alive;
  for (int64_t place = 0; place < liveness.size(); ++place) {
    result.unfused_peak_buffers =
        std::max(result.unfused_peak_buffers, std::ssize(liveness.during(alive, place, place + 1)));
    alive = liveness.after(alive, place, place + 1);
  }
  const int64_t limit = max_buffers.value_or(result.unfused_peak_buffers + platform.spare_buffers);

  alive.clear();
  for (int64_t first = 0; first < liveness.size();) {
    int64_t end = longest_chain_end(liveness, first, platform, registers);
    const auto buffers = [&] { return std::ssize(liveness.during(alive, first, end)); };
    while (end > first + 1 && buffers() > limit) end = split_end(liveness, first, end);
    result.peak_buffers = std::max(result.peak_buffers, buffers());
    alive = liveness.after(alive, first, end);
    std::vector<int>& chain = result.chains.emplace_back();
    for (; first < end; ++first) chain.push_back(liveness.instruction(first));
  }
  return result;
}

}  // namespace tilefold
