#include "backend/interp/interp.h"

#include <algorithm>
#include <functional>

#include "backend/interp/sort.h"
#include "backend/interp/window_scatter.h"
#include "kernel/rescue.h"
#include "runtime/float_mode.h"
#include "scalar/evaluate.h"
#include "support/sequence.h"

namespace tilefold::interp {
namespace {

Numbers tree(const Monoid& monoid, int64_t first, int64_t count, const std::function<Numbers(int64_t)>& item) {
  if (count == 1) return item(first);
  const int64_t split = tree_split(count);
  return combine(monoid, tree(monoid, first, split, item), tree(monoid, first + split, count - split, item));
}

/// Sklansky's network, as ScanOrder describes it.
void scan_lanes(const Monoid& monoid, std::vector<Numbers>& lanes) {
  for (size_t span = 1; span < lanes.size(); span *= 2) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      if (lane / span % 2 == 1) lanes[lane] = combine(monoid, lanes[lane / span * span - 1], lanes[lane]);
    }
  }
}

/// Follows the FoldOrder.
class FoldInterpreter {
 public:
  FoldInterpreter(const Problem& problem, const Visitor& visitor)
      : layout_(problem.layout), order_(problem.order_as<FoldOrder>()), visitor_(visitor) {}

  /// The states of all the folds, end to end, for the output whose elements begin at `start`.
  Numbers states_at(const std::vector<Fold>& folds, const Point& start) const {
    Numbers states;
    for (const Fold& fold : folds) {
      const auto lane_state = [&](int64_t lane) { return fold_axis(fold, lane, 1, start, 0); };
      states = concat(states, tree(fold.reducer.monoid, 0, order_.lanes, lane_state));
    }
    return states;
  }

 private:
  /// One lane's state over this R axis and those further in.
  Numbers fold_axis(const Fold& fold, int64_t lane, int64_t axis, const Point& start, int64_t leaf) const {
    if (axis >= layout_.rank()) return fold_leaf(fold, lane, start, leaf);
    return tree(fold.reducer.monoid, 0, order_.item_count(layout_, axis), [&](int64_t item) {
      const Point next = start.moved(layout_.axes[axis], item * order_.item_elements(axis));
      return fold_axis(fold, lane, axis + 2, next, axis == order_.run_axis ? item : leaf);
    });
  }

  Numbers fold_leaf(const Fold& fold, int64_t lane, const Point& start, int64_t leaf) const {
    const Axis& run = layout_.axes[order_.run_axis];
    const int64_t length = std::min(run.extent - leaf * order_.leaf_elements(), order_.leaf_elements());
    std::vector<Numbers> steps;
    for (int64_t j = lane; j < length; j += order_.lanes) steps.push_back(visitor_.elements_at(start.moved(run, j)));
    const int64_t grouped = order_.is_rowwise ? length : floor_align(length / order_.lanes, order_.chains);
    const Numbers place = {Number::from_signed(DType::Int64, start.position + lane * run.position_stride),
                           Number::from_signed(DType::Int64, order_.lanes * run.position_stride),
                           Number::from_signed(DType::Int32, std::ssize(steps))};

    Numbers carried;
    for (const LeafPass& pass : fold.reducer.passes) {
      const auto fold_steps = [&](Numbers state, int64_t first, int64_t end, int64_t pitch) {
        for (int64_t step = first; step < end; step += pitch) {
          if (fold.mask && steps[step][*fold.mask].bits == 0) continue;
          Numbers arguments;
          for (const int64_t element : fold.elements) arguments.push_back(steps[step][element]);
          arguments.push_back(Number::from_signed(DType::Int32, step));
          state = pass.fused_step ? evaluate(*pass.fused_step, concat(arguments, carried, state))
                                  : combine(pass.monoid, state, evaluate(pass.lift, concat(arguments, carried)));
        }
        return state;
      };
      const Numbers chains = tree(pass.monoid, 0, order_.chains, [&](int64_t position) {
        return fold_steps(pass.monoid.identity, order_.chain_at(position), grouped, order_.chains);
      });
      carried = evaluate(pass.finish, concat(place, carried, fold_steps(chains, grouped, std::ssize(steps), 1)));
    }
    return carried;
  }

  const Layout& layout_;
  const FoldOrder& order_;
  const Visitor& visitor_;
};

/// Follows the ScanOrder.
class ScanInterpreter {
 public:
  ScanInterpreter(const Problem& problem, const Scan& scan, const Visitor& visitor)
      : layout_(problem.layout), order_(problem.order_as<ScanOrder>()), scan_(scan), visitor_(visitor) {}

  uint64_t run(const Point& start) const {
    Numbers carry = picked(visitor_.elements_at(start), scan_.first_carry);
    return scan_axis(1, start, carry);
  }

 private:
  uint64_t scan_axis(int64_t axis, const Point& start, Numbers& carry) const {
    const Axis& along = layout_.axes[axis];
    const int64_t pitch = axis == order_.run_axis ? order_.interval_length() : 1;
    uint64_t failed = 0;
    for (int64_t first = 0; first < along.extent; first += pitch) {
      const Point next = start.moved(along, first);
      const int64_t length = std::min(along.extent - first, pitch);
      if (axis < order_.run_axis) {
        failed |= scan_axis(axis + 2, next, carry);
      } else {
        failed |= order_.has_stretches ? scan_stretches(next, length, carry) : scan_interval(next, length, carry);
      }
    }
    return failed;
  }

  uint64_t scan_interval(const Point& start, int64_t length, Numbers& carry) const {
    const auto& [scanner, elements, first_carry, is_exclusive] = scan_;
    const Axis& run = layout_.axes[order_.run_axis];
    Numbers prefix = scanner.monoid.identity;
    uint64_t failed = 0;
    for (int64_t first = 0; first < length; first += order_.lanes) {
      std::vector<Numbers> lanes;
      for (int64_t j = first; j < std::min(first + order_.lanes, length); ++j)
        lanes.push_back(picked(visitor_.elements_at(start.moved(run, j)), elements));
      scan_lanes(scanner.monoid, lanes);
      const Numbers earlier = prefix;
      for (int64_t lane = 0; lane < std::ssize(lanes); ++lane) {
        const Numbers before = std::exchange(prefix, combine(scanner.monoid, earlier, lanes[lane]));
        failed |= visitor_.store(start.moved(run, first + lane),
                                 evaluate(scanner.finish, concat(carry, is_exclusive ? before : prefix)));
      }
    }
    carry = evaluate(scanner.advance, concat(carry, prefix));
    return failed;
  }

  uint64_t scan_stretches(const Point& start, int64_t length, Numbers& carry) const {
    const auto& [scanner, elements, first_carry, is_exclusive] = scan_;
    const Axis& run = layout_.axes[order_.run_axis];
    const int64_t stretch = order_.stretch_length(length);
    std::vector<Numbers> prefixes(length);
    std::vector<Numbers> totals(ceil_div(length, stretch), scanner.monoid.identity);
    for (int64_t j = 0; j < length; ++j) {
      Numbers& total = totals[j / stretch];
      const Numbers element = picked(visitor_.elements_at(start.moved(run, j)), elements);
      const Numbers before = std::exchange(total, combine(scanner.monoid, total, element));
      prefixes[j] = is_exclusive ? before : total;
    }
    scan_lanes(scanner.monoid, totals);
    uint64_t failed = 0;
    for (int64_t j = 0; j < length; ++j) {
      const Numbers own = j < stretch ? carry : evaluate(scanner.advance, concat(carry, totals[j / stretch - 1]));
      failed |= visitor_.store(start.moved(run, j), evaluate(scanner.finish, concat(own, prefixes[j])));
    }
    carry = evaluate(scanner.advance, concat(carry, totals.back()));
    return failed;
  }

  const Layout& layout_;
  const ScanOrder& order_;
  const Scan& scan_;
  const Visitor& visitor_;
};

/// Runs the stage at one point of its A axes. Gives a bit for each check that fails.
uint64_t run_slot(const Problem& problem, const Frame& frame, int64_t slot) {
  const Visitor visitor(*problem.stage, frame);
  const Point start = point_of_slot(visitor.origin(), problem.layout.axes, 2, slot);
  const auto store = [&](const Numbers& states) {
    return visitor.store(point_of_slot(visitor.origin(), problem.layout.output_axes, 1, slot), states);
  };
  return problem.stage->visit(
      [&](const MapStage&) { return store({}); },
      [&](const FoldStage& own) { return store(FoldInterpreter(problem, visitor).states_at(own.folds, start)); },
      [&](const ScatterStage& own) { return scatter_by_label(problem, own, visitor, start); },
      [&](const ScanStage& own) { return ScanInterpreter(problem, own.scan, visitor).run(start); },
      [&](const WindowStage& own) { return slide_window(problem, own.window, visitor, start); },
      [&](const SortStage& own) { return answer_query(problem, own, visitor, start); },
      [](const CustomStage&) -> uint64_t { throw InternalError("a custom stage cannot be interpreted"); });
}

class Interpreted final : public Executable {
 public:
  explicit Interpreted(Problem problem)
      : problem_(std::move(problem)), checking_(hazard_of(*problem_.stage) ? with_doubt_check(problem_) : problem_) {}

  /// Unlike the cpu back end, this never looks at the processor's flags, and rescues every doubtful statistic.
  void run(const Frame& frame) const override {
    const DefaultFloatMode float_mode;
    const uint64_t doubt = uint64_t{1} << problem_.stage->outputs.checks.size();
    // In place, the first attempt must not overwrite what a second would need.
    const bool checks_first = frame.mode == RunMode::StoreInPlace && checking_.stage != problem_.stage;
    Frame first = frame;
    if (checks_first) first.mode = RunMode::DryRun;
    std::optional<Problem> rescue;
    uint64_t failed = 0;
    for (int64_t slot = 0; slot < problem_.layout.output_count; ++slot) {
      const uint64_t checks = run_slot(checking_, first, slot);
      if ((checks & doubt) != 0) {
        if (!rescue) rescue = rescued(problem_);
        failed |= run_slot(*rescue, frame, slot);
      } else {
        failed |= checks_first ? run_slot(problem_, frame, slot) : checks;
      }
    }
    problem_.stage->report(failed);
  }

 private:
  Problem problem_;
  Problem checking_;
};

}  // namespace

std::unique_ptr<Executable> prepare(const Problem& problem) { return std::make_unique<Interpreted>(problem); }

}  // namespace tilefold::interp
