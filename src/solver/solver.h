// Chooses the sizes of a tile. A model describes the variables, which points fit in local memory, and what each costs.
// The solver returns a point that fits, if any does, and the same point for the same model. It is a local search, so
// the point need not be the cheapest.
//
// For example, take 100 rows of 1,000 columns, room for 32,000 elements, and 2 cores. `by_priority` grows the columns
// to 1,000 and then the rows to 32, which gives tiles of 32, 32, 32 and 4 rows. `balanced` evens those out to 25 rows
// each, and keeps that unless the model's cost prefers another number of tiles.
//
// The solver knows nothing of what is tiled. It is freestanding C++17, with no heap, exceptions or other header of
// ours, so that the host code of an emitted operator can include it.

#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays, modernize-deprecated-headers): there is no standard library here.
#include <stdint.h>

namespace tilefold::solver {

constexpr int kMaxVariables = 16;
constexpr int kNone = -1;

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t larger(int64_t a, int64_t b) { return a < b ? b : a; }
constexpr int64_t chunks_in(int64_t extent, int64_t size) { return extent <= size ? 1 : (extent - 1) / size + 1; }
constexpr int64_t rounded_up(int64_t value, int64_t unit) { return unit == 1 ? value : chunks_in(value, unit) * unit; }

/// A tile's size along one axis. It takes values from `min` to `max`, going up by `step` or, if it `doubles`, by a
/// factor of two. `max` itself is always allowed.
struct Variable {
  int64_t extent = 1;
  int64_t min = 1;  ///< A multiple of `step`, unless it is `max`.
  int64_t max = 1;
  int64_t step = 1;
  bool doubles = false;
  /// Whether it takes local memory. If not, it starts at `max`, and is lowered only if that lowers the cost.
  bool is_local = true;
  /// Lower orders are solved first. Variables of equal order grow together.
  int order = 0;
  /// The slot of a nested variable. This variable stays at `min` until that one covers its whole extent.
  int inner = kNone;
};

/// A variable's index here is its *slot*, which is also its index in a Point, whatever the order of solving.
struct Variables {
  int count = 0;
  Variable slots[kMaxVariables];
  int64_t cores = 1;
};

struct Point {
  constexpr int64_t& operator[](int slot) { return values[slot]; }
  constexpr int64_t operator[](int slot) const { return values[slot]; }

  int64_t values[kMaxVariables] = {};
};

struct Candidate {
  Point point;
  double cost = 0;
};

/// The local variables in the order of solving.
struct Ordering {
  int count = 0;
  int slots_in_order[kMaxVariables] = {};
};

constexpr Ordering ordering_of(const Variables& variables) {
  Ordering ordering;
  for (int slot = 0; slot < variables.count; ++slot) {
    if (!variables.slots[slot].is_local) continue;
    int place = ordering.count++;
    for (; place > 0 && variables.slots[ordering.slots_in_order[place - 1]].order > variables.slots[slot].order;
         --place)
      ordering.slots_in_order[place] = ordering.slots_in_order[place - 1];
    ordering.slots_in_order[place] = slot;
  }
  return ordering;
}

/// A variable's allowed values in increasing order, by index.
constexpr int64_t value_at(const Variable& v, int64_t index) {
  if (v.doubles) return v.min > (v.max >> index) ? v.max : v.min << index;
  return smaller(v.min + index * v.step, v.max);
}

constexpr int64_t value_count(const Variable& v) {
  if (!v.doubles) return v.max == v.min ? 1 : chunks_in(v.max - v.min, v.step) + 1;
  int64_t count = 1;
  while (value_at(v, count - 1) < v.max) ++count;
  return count;
}

/// The largest allowed value that does not exceed `limit`, or else the smallest.
constexpr int64_t value_within(const Variable& v, int64_t limit) {
  if (limit >= v.max) return v.max;
  if (limit <= v.min) return v.min;
  if (!v.doubles) return limit - limit % v.step;
  int64_t value = v.min;
  while (value <= limit / 2) value *= 2;
  return value;
}

enum class Search : uint8_t { Bisection, Stepping };

/// A `Model` has:
///
///     const Variables& variables() const;
///     bool fits(const Point&) const;    // Once false, it stays so as a variable grows.
///     double cost(const Point&) const;
///
/// If not even the smallest point fits, the solver returns that point.
template <class Model>
class Solver {
 public:
  explicit Solver(const Model& model, Search search = Search::Bisection)
      : model_(model), variables_(model.variables()), ordering_(ordering_of(variables_)), search_(search) {}

  Point smallest() const {
    Point point;
    for (int slot = 0; slot < variables_.count; ++slot) point[slot] = at(slot).is_local ? at(slot).min : at(slot).max;
    return point;
  }

  /// Grows each variable in turn as far as fits.
  Point by_priority() const {
    Point point = smallest();
    if (model_.fits(point)) fill(point, kNone);
    return point;
  }

  /// Starts from `by_priority`, and trades size for an even load on the cores.
  Candidate balanced() const {
    Candidate best;
    Ranking ranking{&best, 1};
    survey(ranking, true);
    // The survey lowers one variable at a time, but the best point may have several below their limits.
    for (int round = 0; round < kMaxRounds && model_.fits(best.point); ++round) {
      const double before = best.cost;
      for (int place = 0; place < ordering_.count; ++place)
        vary(ordering_.slots_in_order[place], best.point, ranking, true);
      for (int slot = 0; slot < variables_.count; ++slot) {
        if (!at(slot).is_local) vary(slot, best.point, ranking, false);
      }
      if (best.cost == before) break;
    }
    return best;
  }

  /// Writes up to `capacity` different points for tuning to time: the balanced one, and then the cheapest others.
  /// Returns their number.
  int enumerate(Candidate* candidates, int capacity) const {
    Ranking ranking{candidates, capacity, 1};
    const Point best = (candidates[0] = balanced()).point;
    if (!model_.fits(best)) return 1;
    survey(ranking, false);
    for (int slot = 0; slot < variables_.count; ++slot) vary(slot, best, ranking, false);
    return ranking.count;
  }

  /// Whether every variable has an allowed value, the nesting is respected, and the point fits.
  bool allows(const Point& point) const {
    for (int slot = 0; slot < variables_.count; ++slot) {
      if (point[slot] != value_within(at(slot), point[slot])) return false;
      if (point[slot] != at(slot).min && !may_grow(point, slot)) return false;
    }
    return model_.fits(point);
  }

 private:
  static constexpr int kMaxRounds = 3;
  /// Up to this many, every number of chunks is tried.
  static constexpr int64_t kFewChunks = 8;
  /// Once every core has work, a search ends after this many consecutive smaller tiles that cost clearly more.
  static constexpr int kMaxMisses = 3;
  static constexpr double kMissMargin = 1.05;

  /// The cheapest points so far, in order.
  struct Ranking {
    Candidate* entries = nullptr;
    int capacity = 0;
    int count = 0;
  };

  const Variable& at(int slot) const { return variables_.slots[slot]; }
  bool may_grow(const Point& point, int slot) const {
    const int inner = at(slot).inner;
    return inner == kNone || (point[inner] == at(inner).extent && may_grow(point, inner));
  }

  /// The last index below `count` for which `holds` is true, given that it is true for 0.
  template <class Holds>
  int64_t last_that(int64_t count, const Holds& holds) const {
    int64_t low = 0;
    if (search_ == Search::Stepping) {
      while (low + 1 < count && holds(low + 1)) ++low;
      return low;
    }
    if (holds(count - 1)) return count - 1;
    for (int64_t high = count - 2; low < high;) {
      const int64_t middle = high - (high - low) / 2;
      if (holds(middle)) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  void grow(Point& point, int slot) const {
    if (point[slot] == at(slot).max || !may_grow(point, slot)) return;
    const int64_t start = point[slot];
    const auto set = [&](int64_t index) { point[slot] = larger(value_at(at(slot), index), start); };
    set(last_that(value_count(at(slot)), [&](int64_t index) {
      set(index);
      return model_.fits(point);
    }));
  }

  /// Raises the variables that share an `order` to the largest common value that fits.
  void grow_together(Point& point, int order, int pinned) const {
    int members[kMaxVariables] = {};
    int count = 0;
    int64_t highest = 1;
    for (int slot = 0; slot < variables_.count; ++slot) {
      if (at(slot).order != order || !at(slot).is_local || slot == pinned || point[slot] != at(slot).min ||
          !may_grow(point, slot))
        continue;
      members[count++] = slot;
      highest = larger(highest, at(slot).max);
    }
    if (count < 2) return;
    const auto set = [&](int64_t index) {
      for (int i = 0; i < count; ++i) point[members[i]] = value_within(at(members[i]), index + 1);
    };
    set(last_that(highest, [&](int64_t index) {
      set(index);
      return model_.fits(point);
    }));
  }

  void fill(Point& point, int pinned) const {
    for (int place = 0; place < ordering_.count; ++place) {
      const int slot = ordering_.slots_in_order[place];
      if (slot == pinned || at(slot).min == at(slot).max) continue;
      grow_together(point, at(slot).order, pinned);
      grow(point, slot);
    }
  }

  /// The smallest value that cuts the axis into no more than `chunks` chunks, as far as the bounds allow.
  int64_t even_value(int slot, int64_t chunks) const {
    const Variable& v = at(slot);
    return smaller(larger(rounded_up(chunks_in(v.extent, chunks), v.step), v.min), v.max);
  }

  /// Evens out the point's chunks, enters it in the ranking if it is cheap enough, and returns its cost.
  double offer(Point point, Ranking& ranking) const {
    for (int slot = 0; slot < variables_.count; ++slot) {
      const Variable& v = at(slot);
      if (!v.doubles && point[slot] > v.min && point[slot] < v.extent)
        point[slot] = even_value(slot, chunks_in(v.extent, point[slot]));
    }
    const double cost = model_.cost(point);
    if (ranking.count == ranking.capacity && cost >= ranking.entries[ranking.count - 1].cost) return cost;
    // Points of the very same cost are one tile, or differ in a variable that has no effect on it.
    for (int i = 0; i < ranking.count; ++i) {
      if (ranking.entries[i].cost == cost) return cost;
    }
    if (ranking.count < ranking.capacity) ++ranking.count;
    // In a ranking of several points, `enumerate` has reserved the first entry.
    const int first = ranking.capacity > 1 ? 1 : 0;
    int place = ranking.count - 1;
    for (; place > first && ranking.entries[place - 1].cost > cost; --place)
      ranking.entries[place] = ranking.entries[place - 1];
    ranking.entries[place] = {point, cost};
    return cost;
  }

  /// The next number of tiles that the cores share evenly: a whole fraction of their number, or a multiple.
  int64_t next_total(int64_t total) const {
    const int64_t cores = variables_.cores;
    if (total < cores) return cores / (cores / (total + 1));
    return (total / cores + 1 + total / cores / 3) * cores;
  }

  /// Calls `attempt`, which gives a cost, on ever smaller values from `start`.
  template <class Attempt>
  void descend(int slot, int64_t start, bool may_stop, const Attempt& attempt) const {
    const Variable& v = at(slot);
    int64_t outside = 1;
    for (int nested = slot, other = 0; other < variables_.count; ++other) {
      if (at(other).inner != nested) continue;
      outside *= at(other).extent;
      nested = other;
      other = -1;
    }
    double best = attempt(start);
    for (int64_t value = start, misses = 0; value > v.min && (!may_stop || misses < kMaxMisses);) {
      const int64_t chunks = chunks_in(v.extent, value);
      const int64_t more =
          chunks < kFewChunks ? chunks + 1 : larger(next_total(outside * chunks) / outside, chunks + 1);
      const int64_t next = v.doubles ? value - 1 : even_value(slot, more);
      value = value_within(v, smaller(next, value - 1));
      const double cost = attempt(value);
      // A few chunks that the cores cannot share evenly say nothing of smaller tiles.
      const bool is_uneven = chunks < kFewChunks && outside * chunks_in(v.extent, value) % variables_.cores != 0;
      misses = cost < kMissMargin * best || outside * chunks < variables_.cores ? 0 : misses + (is_uneven ? 0 : 1);
      best = cost < best ? cost : best;
    }
  }

  /// The smallest point in which the variable is free to grow, if there is one.
  Point smallest_around(int slot) const {
    Point point = smallest();
    for (int inner = at(slot).inner; inner != kNone; inner = at(inner).inner) point[inner] = at(inner).max;
    return point;
  }

  /// Offers the point in which one variable has `value`, and the others are grown by priority.
  double offer_pinned(int slot, int64_t value, Ranking& ranking) const {
    Point point = smallest_around(slot);
    point[slot] = value;
    if (!model_.fits(point)) return kNoFit;
    fill(point, slot);
    return offer(point, ranking);
  }

  /// Pins each local variable in turn at a range of values. So each is sized first once, and no rule is needed for when
  /// a short last axis should come before a long reduced one.
  void survey(Ranking& ranking, bool may_stop) const {
    offer(by_priority(), ranking);
    for (int place = 0; place < ordering_.count; ++place) {
      const int slot = ordering_.slots_in_order[place];
      if (at(slot).min == at(slot).max) continue;
      Point base = smallest_around(slot);
      if (!may_grow(base, slot) || !model_.fits(base)) continue;
      grow(base, slot);
      descend(slot, base[slot], may_stop, [&](int64_t value) { return offer_pinned(slot, value, ranking); });
    }
  }

  /// Tries other values of one variable. The others keep their values, as far as the nesting allows.
  void vary(int slot, Point base, Ranking& ranking, bool may_stop) const {
    if (at(slot).min == at(slot).max || !may_grow(base, slot)) return;
    const auto attempt = [&](int64_t value) {
      Point point = base;
      point[slot] = value;
      for (int other = 0; other < variables_.count; ++other) {
        if (!may_grow(point, other)) point[other] = at(other).min;
      }
      return model_.fits(point) ? offer(point, ranking) : kNoFit;
    };
    const int64_t chunks = chunks_in(at(slot).extent, base[slot]);
    const int64_t start = base[slot];
    if (at(slot).doubles) {
      attempt(value_within(at(slot), start > at(slot).max / 2 ? at(slot).max : 2 * start));
    } else {
      const int64_t neighbours[] = {value_within(at(slot), start + at(slot).step), value_within(at(slot), start - 1),
                                    even_value(slot, chunks + 1), even_value(slot, larger(chunks - 1, 1))};
      for (const int64_t value : neighbours) {
        if (value != start && attempt(value) == kNoFit) offer_pinned(slot, value, ranking);
      }
    }
    descend(slot, start, may_stop, attempt);
  }

  static constexpr double kNoFit = 1e300;

  const Model& model_;
  const Variables& variables_;
  Ordering ordering_;
  Search search_;
};

}  // namespace tilefold::solver
// NOLINTEND(modernize-avoid-c-arrays, modernize-deprecated-headers)
