#include "backend/interp/sort.h"

#include <algorithm>

namespace tilefold::interp {
namespace {

struct Entry {
  int64_t key = 0;
  int64_t label = 0;  ///< Negative for a gap.
  int64_t position = 0;
  bool is_highest = false;
};
using Entries = std::vector<Entry>;

Entries row_at(const Layout& layout, const SortStage& sort, const Visitor& visitor, const Point& start) {
  Entries row;
  for (int64_t position = 0; position < layout.reduced_count; ++position) {
    Point point = start;
    for (int64_t axis = layout.innermost_r(), rest = position; axis > 0; rest /= layout.axes[axis].extent, axis -= 2)
      point = point.moved(layout.axes[axis], rest % layout.axes[axis].extent);
    const Numbers values = visitor.elements_at(point);
    const Number key = values[sort.key];
    const bool is_highest = key == Number::highest(key.dtype);
    row.push_back({key.as_signed(), sort.label ? values[*sort.label].as_signed() : -static_cast<int64_t>(is_highest),
                   position, is_highest});
  }
  return row;
}

Entries sorted_by(Entries entries, const std::function<int64_t(int64_t key)>& order) {
  std::ranges::sort(entries, {}, [&](const Entry& entry) { return std::pair(order(entry.key), entry.position); });
  return entries;
}

Entries those_of(const Entries& row, const std::function<bool(const Entry&)>& is_wanted) {
  Entries some;
  std::ranges::copy_if(row, std::back_inserter(some), is_wanted);
  return some;
}

/// The states of one row at one level, slot by slot.
class Answer {
 public:
  using States = std::vector<std::vector<int64_t>>;

  Answer(const Entries& row, Number level) : row_(row), level_(level) {}

  States operator()(const Selection& query) const {
    const int64_t present =
        query.gaps == Selection::Gaps::None ? std::ssize(row_) : std::ssize(those_of(row_, is_present));
    return {selected(row_, query.rank, query.gaps == Selection::Gaps::Skipped ? present : std::ssize(row_), present)};
  }

  States operator()(const GroupSelection& query) const {
    States states;
    for (int64_t group = 0; group < query.group_count; ++group) {
      const Entries own = those_of(
          row_, [&](const Entry& entry) { return entry.label == group && !(query.has_gap_keys && entry.is_highest); });
      states.push_back(selected(own, query.rank, std::ssize(own), std::ssize(own)));
    }
    return states;
  }

  States operator()(const WindowSelection& query) const {
    States states;
    for (const Entry& entry : row_) {
      const Entries own = window_at(entry, query.window);
      states.push_back(selected(own, query.rank, std::ssize(own), std::ssize(own)));
    }
    return states;
  }

  States operator()(const WindowStanding& query) const {
    States states;
    for (const Entry& entry : row_) {
      const Entries own = window_at(entry, query.window);
      int64_t balance = 0;
      for (const Entry& other : own) balance += side_of(entry.key, other.key);
      states.push_back({balance, std::ssize(own)});
    }
    return states;
  }

  States operator()(const Sorting& query) const {
    return listed(sorted_by(row_, [&](int64_t key) { return query.ties_zeros && key == -1 ? 0 : key; }));
  }

  States operator()(const Partitioning&) const {
    const int64_t pivot = sorted_by(row_, std::identity()).at(level_.as_signed()).key;
    return listed(sorted_by(row_, [&](int64_t key) { return side_of(key, pivot); }));
  }

 private:
  static bool is_present(const Entry& entry) { return entry.label >= 0; }
  static int64_t side_of(int64_t key, int64_t other) { return int64_t{key > other} - int64_t{key < other}; }

  static States listed(const Entries& entries) {
    States states;
    for (const Entry& entry : entries) states.push_back({entry.key, entry.position});
    return states;
  }

  Entries window_at(const Entry& own, Window window) const {
    const int64_t end = own.position + window.lead + 1;
    const auto at = [&](int64_t index) { return row_.begin() + std::clamp<int64_t>(index, 0, std::ssize(row_)); };
    return those_of({at(end - window.length), at(end)}, is_present);
  }

  std::vector<int64_t> selected(const Entries& entries, const Function& rank_function, int64_t ranked,
                                int64_t present) const {
    if (entries.empty()) return {0, 0, 0};
    const Entries sorted = sorted_by(entries, std::identity());
    const int64_t rank =
        evaluate(rank_function, std::array{Number::from_signed(DType::Int64, ranked), level_})[0].as_signed();
    return {sorted.at(rank).key, sorted[std::min(rank + 1, std::ssize(sorted) - 1)].key, present};
  }

  const Entries& row_;
  Number level_;
};

}  // namespace

uint64_t answer_query(const Problem& problem, const SortStage& sort, const Visitor& visitor, const Point& start) {
  const auto& [levels, slots] = problem.order_as<SortOrder>();
  const std::vector<DType> dtypes = problem.stage->state_dtypes();
  const Entries row = row_at(problem.layout, sort, visitor, start);
  uint64_t failed = 0;
  for (int64_t level = 0; level < levels.extent; ++level) {
    const Point first = start.moved(levels, level);
    const Answer::States states = std::visit(Answer(row, visitor.element_at(first, sort.level)), sort.query);
    for (int64_t slot = 0; slot < slots.extent; ++slot) {
      Numbers numbers;
      for (const int64_t state : states[slot]) numbers.push_back(Number::from_signed(dtypes[numbers.size()], state));
      failed |= visitor.store(first.moved(slots, slot), numbers);
    }
  }
  return failed;
}

}  // namespace tilefold::interp
