#include "backend/custom/check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "backend/custom/trial.h"
#include "graph/custom_definition.h"
#include "runtime/caller.h"
#include "scalar/promotion.h"
#include "shape/memory.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Results are filled with one of these before the first run, and with the other before later runs. An element that
/// keeps its fill in both was never written.
constexpr unsigned char kFirstFill = 0x7B;
constexpr unsigned char kLaterFill = 0xFF;

/// A sample has this many indices of each parallel axis. An elementwise body gets more of its last axis.
constexpr int64_t kSampleRows = 4;
constexpr int64_t kSampleColumns = 256;
constexpr int64_t kMaxSamplePoints = 1 << 14;
/// Data that stays constant is sampled in this many calls, and then ever more rarely.
constexpr uint64_t kEagerCalls = 8;

/// A body may round differently on a tile of another shape, as NumPy's sums and BLAS do. One with float64 results may
/// also compute in float32, so only `check` holds it to more.
double tolerance_of(DType dtype, bool is_strict) {
  if (!is_float(dtype)) return 0;
  if (is_half(dtype)) return dtype == DType::Float16 ? 4e-3 : 3e-2;
  return dtype == DType::Float64 && is_strict ? 1e-11 : 1e-4;
}

/// Infinite if only one is a NaN.
double distance(Number a, Number b) {
  if (a == b) return 0;
  const double x = a.as_double();
  const double y = b.as_double();
  if (!is_float(a.dtype)) return std::max(std::abs(x - y), 1.0);
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isnan(x - y) ? std::numeric_limits<double>::infinity() : std::abs(x - y);
}

double finite_size(Number number) { return std::isfinite(number.as_double()) ? std::abs(number.as_double()) : 0; }

/// The message of what a run of the body throws. Ctrl-C and a lack of memory say nothing of the body, and pass through.
std::optional<std::string> failure_of(const std::function<void()>& run) {
  try {
    run();
    return std::nullopt;
  } catch (const MemoryError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    poll_caller();
    return error.what();
  }
}

/// A first run of a body, with which later runs are compared.
class Comparison {
 public:
  /// `origin` is where `given` starts in the call's space.
  Comparison(const BodyPart& given, const Trial& first, const Dims& origin)
      : given_(given), use_(*given.use), first_(first), origin_(origin) {}

  /// Runs the body again with the other fill. Gives false if it draws random numbers, so that runs cannot be compared.
  bool check_writes(const Trial& second) const {
    second.run_whole();
    expect_written(second);
    const std::optional<ResultElement> element = first_difference(second);
    if (!element) return true;
    if (!use_.op->args.check) {
      const Trial repeated = Trial::on_copies(given_, kFirstFill);
      repeated.run_whole();
      if (!has_equal_results(repeated)) return false;
    }
    refuse(*element, second, "in a second run: the body reads a result before writing it, or has side effects");
  }

  void check_split(int64_t axis) const {
    const std::string advice =
        fmt::format("once '{0}' is split; if '{0}' is not parallel, name it in reduction", use_.letters[axis]);
    const Trial pieces = Trial::on_copies(given_, kLaterFill);
    if (const std::optional<std::string> failure = failure_of([&] { pieces.run_in_pieces(axis); }))
      fail<ValueError>("the signature of {} does not hold: the body fails {}. It raised: {}", use_.op->args.name,
                       advice, *failure);
    if (const std::optional<ResultElement> element = first_difference(pieces)) refuse(*element, pieces, advice);
  }

 private:
  struct ResultElement {
    int64_t argument;
    int64_t index;
  };

  bool has_equal_results(const Trial& other) const {
    for (int64_t i = use_.input_count; i < end_of_results(use_); ++i) {
      if (first_.bytes_in(i) != other.bytes_in(i)) return false;
    }
    return true;
  }

  void expect_written(const Trial& other) const {
    for (int64_t argument = use_.input_count; argument < end_of_results(use_); ++argument) {
      for (int64_t i = 0, count = first_.array(argument).size(); i < count; ++i) {
        if (!first_.is_unwritten(argument, i) || !other.is_unwritten(argument, i)) continue;
        fail<ValueError>(
            "{} leaves result {} unwritten at {}; a body must assign every element, as in out[...] = value",
            use_.op->args.name, argument - use_.input_count, index_text({argument, i}));
      }
    }
  }

  /// The tolerance is relative to the element plus the result's mean magnitude, which allows for cancellation.
  std::optional<ResultElement> first_difference(const Trial& other) const {
    if (has_equal_results(other)) return std::nullopt;
    for (int64_t argument = use_.input_count; argument < end_of_results(use_); ++argument) {
      const int64_t count = first_.array(argument).size();
      const double tolerance = tolerance_of(first_.array(argument).dtype, use_.op->args.check);
      double typical = 0;
      for (int64_t i = 0; i < count; ++i)
        typical += finite_size(first_.element(argument, i)) / static_cast<double>(count);
      std::optional<double> noise;
      for (int64_t i = 0; i < count; ++i) {
        const Number expected = first_.element(argument, i);
        const double error = distance(expected, other.element(argument, i));
        if (error <= tolerance * (finite_size(expected) + typical)) continue;
        if (!noise) noise = rounding_noise(argument);
        if (error > *noise) return ResultElement{argument, i};
      }
    }
    return std::nullopt;
  }

  /// How far rounding alone may move a result, judged by how far it moves with the inputs' last bits. That is far
  /// beyond any fixed tolerance for a residual, the solution of an ill-conditioned system, or the index of a near tie.
  double rounding_noise(int64_t argument) const {
    constexpr int kRuns = 3;
    constexpr double kMargin = 16;
    std::minstd_rand random;
    double largest = 0;
    for (int run = 0; run < kRuns; ++run) {
      Trial perturbed = Trial::on_copies(given_, kFirstFill);
      perturbed.perturb_inputs(random);
      // The body may insist on whole numbers, or on a symmetric matrix.
      if (failure_of([&] { perturbed.run_whole(); })) break;
      for (int64_t i = 0, count = first_.array(argument).size(); i < count; ++i)
        largest = std::max(largest, distance(first_.element(argument, i), perturbed.element(argument, i)));
    }
    return kMargin * largest;
  }

  std::string index_text(ResultElement element) const {
    Dims index = first_.array(element.argument).shape;
    const Dims axes = use_.axes_of(element.argument);
    for (int64_t i = index.size(); i-- > 0;) element.index /= std::exchange(index[i], element.index % index[i]);
    for (int64_t i = 0; i < index.size() && !origin_.empty(); ++i) index[i] += origin_[axes[i]];
    return tuple_text(index);
  }

  [[noreturn]] void refuse(ResultElement element, const Trial& other, std::string_view change) const {
    fail<ValueError>("the signature of {} does not hold: result {} at {} is {}, but {} {}", use_.op->args.name,
                     element.argument - use_.input_count, index_text(element),
                     first_.element(element.argument, element.index).to_string(),
                     other.element(element.argument, element.index).to_string(), change);
  }

  const BodyPart& given_;
  const CustomUse& use_;
  const Trial& first_;
  Dims origin_;
};

bool is_split(const CustomUse& use, int64_t axis) { return axis >= use.batch_rank && !use.reduced[axis]; }

Dims sample_extents(const CustomUse& use, const Dims& space) {
  Dims extents = space;
  int64_t points = 1;
  for (int64_t axis = use.rank(); axis-- > 0;) {
    if (use.reduced[axis]) continue;
    int64_t wanted = is_split(use, axis) ? kSampleRows : 1;
    if (wanted > 1 && use.reduced.none() && axis == use.rank() - 1) wanted = kSampleColumns;
    if (points * wanted > kMaxSamplePoints) wanted = std::min<int64_t>(wanted, 2);
    extents[axis] = std::min(space[axis], wanted);
    points *= extents[axis];
  }
  return extents;
}

/// Whether some input is not the same at every index of the axis.
bool varies_along(const BodyPart& part, int64_t axis) {
  const auto slice_at = [&](int64_t index) {
    BodyPart slice = part;
    slice.narrow(axis, index, 1);
    return Trial::on_copies(slice, kFirstFill);
  };
  const Trial first = slice_at(0);
  for (int64_t index = 1; index < part.extents[axis]; ++index) {
    const Trial other = slice_at(index);
    for (int64_t i = 0; i < part.use->input_count; ++i) {
      if (first.bytes_in(i) != other.bytes_in(i)) return true;
    }
  }
  return false;
}

}  // namespace

void run_checked(const BodyPart& whole) {
  const CustomUse& use = *whole.use;
  const Trial first = Trial::on_copies(whole, kFirstFill);
  const Trial second = Trial::on_copies(whole, kLaterFill);
  first.run_whole();
  for (int64_t i = 0; i < use.input_count; ++i) {
    if (first.bytes_in(i) != second.bytes_in(i))
      fail<ValueError>("{} writes to input {}; declare that with in_place", use.op->args.name, i);
  }
  const Comparison comparison(whole, first, {});
  comparison.check_writes(second);
  for (int64_t axis = 0; axis < use.rank(); ++axis) {
    if (is_split(use, axis) && whole.extents[axis] > 1) comparison.check_split(axis);
  }
  first.copy_results_to(whole);
}

void run_unsplit(const BodyPart& whole) {
  const CustomUse& use = *whole.use;
  CheckRecord& record = *use.checks;
  const auto extent_of = [&](int64_t axis) { return std::min(whole.extents[axis], kSampleRows); };
  bool is_new = !record.writes_results;
  for (int64_t axis = 0; axis < use.rank(); ++axis) is_new = is_new || extent_of(axis) > record.split_extents[axis];
  if (!is_new || use.op->args.side_effects) return whole.run();

  // This is the call's own run. There is a second only if a result holds the fill.
  const Trial first(whole, kFirstFill);
  first.run_whole();
  bool is_doubtful = false;
  for (int64_t i = use.input_count; i < end_of_results(use); ++i)
    is_doubtful = is_doubtful || first.may_have_unwritten(i);
  if (is_doubtful) Comparison(whole, first, {}).check_writes(Trial(whole, kLaterFill));
  first.copy_results_to(whole);

  if (std::ranges::count(whole.extents, 0) > 0) return;
  record.writes_results = true;
  for (int64_t axis = 0; axis < use.rank(); ++axis)
    record.split_extents[axis] = std::max(record.split_extents[axis].load(), extent_of(axis));
}

Sample::Sample(const CustomUse& use, const Dims& space)
    : part_{&use, sample_extents(use, space), std::vector<BodyPart::Argument>(use.arguments.size())}, origin_(space) {
  // The middle is the most typical, since padding and borders lie at the edges.
  for (int64_t axis = 0; axis < use.rank(); ++axis) origin_[axis] = (space[axis] - part_.extents[axis]) / 2;
  for (int64_t i = 0; i < std::ssize(use.arguments); ++i) reallocate(part_, i);
}

bool Sample::overlaps(int64_t axis, int64_t first, int64_t count) const {
  return first < origin_[axis] + part_.extents[axis] && origin_[axis] < first + count;
}

void Sample::collect(BodyPart part, const Dims& first) const {
  BodyPart target = part_;
  for (int64_t axis = 0; axis < first.size(); ++axis) {
    const int64_t from = std::max(first[axis], origin_[axis]);
    const int64_t count = std::min(first[axis] + part.extents[axis], origin_[axis] + part_.extents[axis]) - from;
    part.narrow(axis, from - first[axis], count);
    target.narrow(axis, from - origin_[axis], count);
  }
  for (int64_t i = 0; i < part.use->input_count; ++i) copy_elements(batched_array(part, i), batched_array(target, i));
}

SampleCheck::SampleCheck(const Stage& stage)
    : use_(*stage.as<CustomStage>()->use), space_(stage.shape), extents_(sample_extents(use_, space_)) {}

bool SampleCheck::is_unchecked(int64_t axis) const {
  return is_split(use_, axis) && extents_[axis] >= 2 * std::max<int64_t>(use_.checks->split_extents[axis], 1);
}

bool SampleCheck::is_due() const {
  if (!use_.checks->writes_results) return true;
  bool has_unchecked_axis = false;
  for (int64_t axis = 0; axis < use_.rank(); ++axis) has_unchecked_axis = has_unchecked_axis || is_unchecked(axis);
  if (!has_unchecked_axis) return false;
  if (calls_ < kEagerCalls || std::has_single_bit(calls_.load())) return true;
  ++calls_;
  return false;
}

std::exception_ptr SampleCheck::check(const std::function<void(const Sample&)>& fill) const {
  const Sample sample(use_, space_);
  fill(sample);
  AxisSet unchecked;
  AxisSet varying;
  for (int64_t axis = 0; axis < use_.rank(); ++axis) {
    unchecked[axis] = is_unchecked(axis);
    varying[axis] = unchecked[axis] && varies_along(sample.part(), axis);
  }
  // Equal rows can still show that a body counts or adds them, so they get one try.
  if (calls_ == 0 || varying.any() || !use_.checks->writes_results) {
    const Trial first = Trial::on_copies(sample.part(), kFirstFill);
    if (const std::optional<std::string> failure = failure_of([&] { first.run_whole(); })) {
      return std::make_exception_ptr(
          ValueError(fmt::format("the signature of {} does not hold: the body fails on a tile of shape {}; name each "
                                 "axis that it needs whole in reduction. It raised: {}",
                                 use_.op->args.name, tuple_text(extents_), *failure)));
    }
    const Comparison comparison(sample.part(), first, sample.origin());
    const bool is_repeatable = comparison.check_writes(Trial::on_copies(sample.part(), kLaterFill));
    for (const int64_t axis : list_of(unchecked)) {
      if (is_repeatable) comparison.check_split(axis);
      if (varying[axis] || !is_repeatable) use_.checks->split_extents[axis] = extents_[axis];
    }
    use_.checks->writes_results = true;
  }
  ++calls_;
  return nullptr;
}

}  // namespace tilefold
