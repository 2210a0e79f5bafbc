// Medians, quantiles and higher moments along axes. series.h has them over windows and groups.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "tilefold/reduce.h"
#include "tilefold/scan.h"

namespace tilefold {

/// Such as "mean".
TILEFOLD_API std::string_view name_of(Summary summary);
TILEFOLD_API Summary summary_named(std::string_view name);

/// Those of `numpy.quantile`.
enum class QuantileMethod : uint8_t {
  Linear,
  InvertedCdf,
  AveragedInvertedCdf,
  ClosestObservation,
  InterpolatedInvertedCdf,
  Hazen,
  Weibull,
  MedianUnbiased,
  NormalUnbiased,
  Lower,
  Higher,
  Midpoint,
  Nearest,
};

/// Such as "inverted_cdf".
TILEFOLD_API QuantileMethod quantile_method_named(std::string_view name);

/// What some statistics take besides their elements.
template <class Operand>
struct BasicParameters {
  std::optional<Operand> y = {};  ///< For Cov and Corr. It broadcasts with `x`.
  std::optional<Operand> q = {};  ///< For Quantile and Percentile. Its dimensions come first in the result.
  QuantileMethod method = QuantileMethod::Linear;
  bool bias = true;    ///< Skew and Kurtosis are those of the sample itself, and no estimates for its population.
  bool fisher = true;  ///< Kurtosis is 0 for a normal distribution, and not 3.
};
/// Those that go with an array or with a tensor.
template <class Operand>
using ParametersFor = BasicParameters<std::conditional_t<std::is_same_v<Operand, Tensor>, Tensor, Argument>>;

template <class Operand, class Number>
struct BasicSummaryArgs {
  Axes axis = {};
  GiveArgumentsByName by_name = GiveArgumentsByName();
  bool keepdims = false;
  std::optional<Number> ddof = {};  ///< It is 1 for Cov, and otherwise 0.
  std::optional<Operand> where = {};
  bool skips_nan = false;
  ParametersFor<Operand> with = {};
};
using SummaryArgs = BasicSummaryArgs<View, double>;
using TensorSummaryArgs = BasicSummaryArgs<Tensor, Tensor>;

/// Takes Median, Quantile, Percentile, Skew, Kurtosis, Cov or Corr. The functions of reduce.h compute the others.
TILEFOLD_API Tensor summarize(Summary summary, const Tensor& x, const TensorSummaryArgs& args = {});
TILEFOLD_API Array summarize(Summary summary, const View& x, const SummaryArgs& args = {}, const MaybeOut& out = {});

/// A statistic of `x` alone by name, on either.
template <Summary Kind, bool SkipsNan>
struct NamedSummary {
  Tensor operator()(const Tensor& x, TensorSummaryArgs args = {}) const {
    args.skips_nan = args.skips_nan || SkipsNan;
    return summarize(Kind, x, args);
  }
  Array operator()(const View& x, SummaryArgs args = {}, const MaybeOut& out = {}) const {
    args.skips_nan = args.skips_nan || SkipsNan;
    return summarize(Kind, x, args, out);
  }
};

/// The same for one whose second argument is `y` or `q`.
template <Summary Kind, bool SkipsNan>
struct NamedBinarySummary {
  Tensor operator()(const Tensor& x, const Tensor& second, TensorSummaryArgs args = {}) const {
    (kTakesY ? args.with.y : args.with.q) = second;
    return NamedSummary<Kind, SkipsNan>()(x, args);
  }
  Array operator()(const View& x, const Argument& second, SummaryArgs args = {}, const MaybeOut& out = {}) const {
    (kTakesY ? args.with.y : args.with.q) = second;
    return NamedSummary<Kind, SkipsNan>()(x, args, out);
  }

 private:
  static constexpr bool kTakesY = Kind == Summary::Cov || Kind == Summary::Corr;
};

// NOLINTBEGIN(readability-identifier-naming): they are called as functions.
inline constexpr NamedSummary<Summary::Median, false> median;
inline constexpr NamedSummary<Summary::Median, true> nanmedian;
inline constexpr NamedBinarySummary<Summary::Quantile, false> quantile;
inline constexpr NamedBinarySummary<Summary::Quantile, true> nanquantile;
inline constexpr NamedBinarySummary<Summary::Percentile, false> percentile;
inline constexpr NamedBinarySummary<Summary::Percentile, true> nanpercentile;
inline constexpr NamedSummary<Summary::Skew, false> skew;
inline constexpr NamedSummary<Summary::Skew, true> nanskew;
inline constexpr NamedSummary<Summary::Kurtosis, false> kurtosis;
inline constexpr NamedSummary<Summary::Kurtosis, true> nankurtosis;
inline constexpr NamedBinarySummary<Summary::Cov, false> covariance;
inline constexpr NamedBinarySummary<Summary::Cov, true> nancovariance;
inline constexpr NamedBinarySummary<Summary::Corr, false> correlation;
inline constexpr NamedBinarySummary<Summary::Corr, true> nancorrelation;
// NOLINTEND(readability-identifier-naming)

}  // namespace tilefold
