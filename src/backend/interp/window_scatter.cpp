#include "backend/interp/window_scatter.h"

#include <ranges>

#include "backend/plan/joined_folds.h"
#include "support/sequence.h"

namespace tilefold::interp {
namespace {

/// The totals of the middles of a run's windows (see WindowOrder), interval by interval.
class Middles {
 public:
  Middles(const Scanner& scanner, int64_t block_intervals)
      : scanner_(scanner),
        retreat_(mirrored(scanner).advance),
        slots_(block_intervals, scanner.monoid.identity),
        carry_(scanner.fresh) {}

  Numbers next() const {
    return slots_.empty() ? scanner_.monoid.identity : state_of(evaluate(retreat_, concat(carry_, slots_[slot_])));
  }

  void pass(const Numbers& total) {
    if (slots_.empty()) return;
    carry_ = evaluate(scanner_.advance, concat(carry_, total));
    slots_[slot_++] = total;
    if (slot_ < slots_.size()) return;
    carry_ = scanner_.fresh;
    for (Numbers& slot : slots_ | std::views::reverse)
      slot = state_of(carry_ = evaluate(retreat_, concat(carry_, slot)));
    carry_ = scanner_.fresh;
    slot_ = 0;
  }

 private:
  Numbers state_of(const Numbers& carry) const {
    return evaluate(scanner_.finish, concat(carry, scanner_.monoid.identity));
  }

  const Scanner& scanner_;
  Function retreat_;
  std::vector<Numbers> slots_;  ///< This block's totals so far, and then the suffixes of the block before.
  Numbers carry_;
  size_t slot_ = 0;
};

Point point_of_element(Point point, const Layout& layout, int64_t element) {
  for (int64_t axis = layout.innermost_r(); axis > 0; axis -= 2) {
    point = point.moved(layout.axes[axis], element % layout.axes[axis].extent);
    element /= layout.axes[axis].extent;
  }
  return point;
}

}  // namespace

uint64_t slide_window(const Problem& problem, const Window& window, const Visitor& visitor, const Point& start) {
  const Scan& scan = problem.stage->scan();
  const Monoid& monoid = scan.scanner.monoid;
  const Monoid backward = mirrored(scan.scanner).monoid;
  const auto& order = problem.order_as<WindowOrder>();
  const Axis& run = problem.layout.axes[order.run_axis];
  const auto extended = [&](const Monoid& direction, const Numbers& state, int64_t position) {
    if (position < 0 || position >= run.extent) return state;
    return combine(direction, state, picked(visitor.elements_at(start.moved(run, position)), scan.elements));
  };

  Middles middles(scan.scanner, order.block_intervals);
  uint64_t failed = 0;
  for (int64_t interval = 0; interval < run.extent + window.lead; interval += WindowOrder::kInterval) {
    const int64_t end = std::min(interval + WindowOrder::kInterval, run.extent + window.lead);
    Numbers prefix;
    for (int64_t batch = interval; batch < end; batch += order.batch_length) {
      std::vector<Numbers> suffixes(order.tail_length + 1, middles.next());
      for (int64_t i = order.tail_length; i-- > 0;)
        suffixes[i] = extended(backward, suffixes[i + 1], batch - window.length + 1 + i);
      prefix = monoid.identity;
      for (int64_t last = batch; last < std::min(batch + order.batch_length, end); ++last) {
        prefix = extended(monoid, prefix, last);
        if (last >= window.lead)
          failed |=
              visitor.store(start.moved(run, last - window.lead), combine(monoid, suffixes[last - batch], prefix));
      }
    }
    middles.pass(prefix);
  }
  return failed;
}

uint64_t scatter_by_label(const Problem& problem, const ScatterStage& scatter, const Visitor& visitor,
                          const Point& start) {
  const Stage& stage = *problem.stage;
  const Monoid monoid = joined_monoid(stage.folds());
  const Function element = labelled_element(stage);
  const auto& order = problem.order_as<ScatterOrder>();
  const int64_t groups = scatter.group_count;
  std::vector<Numbers> states;
  int64_t largest = -1;
  for (int64_t part = 0; part < order.parts; ++part) {
    std::vector<Numbers> table(groups, monoid.identity);
    const int64_t end = std::min((part + 1) * order.part_length, problem.layout.reduced_count);
    for (int64_t i = part * order.part_length; i < end; ++i) {
      Numbers own = evaluate(element, visitor.elements_at(point_of_element(start, problem.layout, i)));
      const int64_t label = own.back().as_signed();
      own.pop_back();
      largest = std::max(largest, label);
      if (label >= 0 && label < groups) table[label] = combine(monoid, table[label], own);
    }
    for (int64_t group = 0; group < groups && part > 0; ++group)
      table[group] = combine(monoid, states[group], table[group]);
    states = std::move(table);
  }
  scatter.check_label(largest);
  uint64_t failed = 0;
  for (int64_t group = 0; group < groups; ++group)
    failed |= visitor.store(start.moved(group_axis_of(stage), group), states[group]);
  return failed;
}

}  // namespace tilefold::interp
