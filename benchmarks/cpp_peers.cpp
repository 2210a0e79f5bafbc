// Tilefold's prepared calls beside Eigen, xtensor and plain loops, which are built with -O3 -march=native. All write
// into memory that exists already, and all results are checked against the loop's. Each figure is a peer's time over
// Tilefold's.

#include <tilefold/eigen.h>
#include <tilefold/tilefold.h>
#include <tilefold/xtensor.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xsort.hpp>
#include <xtensor/xview.hpp>

namespace fold = tilefold;

namespace {

using fold::Tensor;
using Rows = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Work = std::function<void()>;

struct Contender {
  const char* name;
  Work work;
};

double seconds_of(const Work& work, int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(calls);
}

/// The best of several rounds, in which they take turns.
std::vector<double> best_times(const std::vector<Contender>& contenders) {
  constexpr double kRoundSeconds = 0.02;
  std::vector<double> best(contenders.size(), 1);
  for (int round = 0; round < 9; ++round) {
    for (size_t i = 0; i < best.size(); ++i)
      best[i] = std::min(best[i], seconds_of(contenders[i].work, 1 + static_cast<int64_t>(kRoundSeconds / best[i])));
  }
  return best;
}

class Race {
 public:
  /// `peers` starts with the loop. `ours(threads)` prepares our call. All write `result`.
  template <class T>
  void run(const std::string& title, std::span<T> result, std::vector<Contender> peers,
           const std::function<Work(std::optional<int64_t>)>& ours) {
    const size_t peer_count = peers.size();
    peers.insert(peers.end(), {{"Tilefold", ours({})}, {"Tilefold on one thread", ours(1)}});
    peers[0].work();
    const std::vector<T> expected(result.begin(), result.end());
    for (const auto& [name, work] : peers) {
      std::ranges::fill(result, -1);
      work();
      const auto differs = [](double a, double b) {
        return int64_t{!(std::abs(a - b) <= 1e-3 * (std::abs(b) + 1e-2))};
      };
      // Two centres may be equally near a point, to within rounding.
      const int64_t allowed = std::is_integral_v<T> ? std::ssize(result) / 1000 : 0;
      if (std::transform_reduce(result.begin(), result.end(), expected.begin(), int64_t{0}, std::plus(), differs) >
          allowed)
        throw std::runtime_error(title + ": the result of " + name + " is wrong");
    }
    const std::vector<double> times = best_times(peers);
    const double best_peer = *std::min_element(times.begin(), times.begin() + peer_count);
    std::printf("%-38s %10.3f us |", title.c_str(), times[peer_count] * 1e6);
    for (size_t i = 0; i < peer_count; ++i) std::printf(" %s %.2f", peers[i].name, times[i] / times[peer_count]);
    std::printf(" | best %.2f, on one thread %.2f\n", best_peer / times[peer_count], best_peer / times.back());
    log_leads_ += Eigen::Array2d(best_peer / times[peer_count], best_peer / times.back()).log();
    ++cases_;
  }

  void print_means() const {
    const Eigen::Array2d means = (log_leads_ / cases_).exp();
    std::printf("geometric mean over the best peer: %.2f, on one thread %.2f\n\n", means[0], means[1]);
  }

 private:
  Eigen::Array2d log_leads_ = Eigen::Array2d::Zero();
  double cases_ = 0;
};

template <class Matrix>
auto as_xtensor(Matrix& matrix) {
  const std::array<size_t, 2> shape = {static_cast<size_t>(matrix.rows()), static_cast<size_t>(matrix.cols())};
  return xt::adapt(matrix.data(), static_cast<size_t>(matrix.size()), xt::no_ownership(), shape);
}

void nearest_centres(Race& race, int64_t count, int64_t features, int64_t centre_count) {
  const Rows points = Rows::Random(count, features);
  const Rows centres = Rows::Random(centre_count, features);
  const Eigen::ArrayXXf centres_by_feature = centres;
  std::vector<int64_t> labels(count);
  const auto loop = [&] {
    for (int64_t i = 0; i < count; ++i) {
      float nearest = INFINITY;
      for (int64_t k = 0; k < centre_count; ++k) {
        float distance = 0;
        for (int64_t j = 0; j < features; ++j)
          distance += (points(i, j) - centres(k, j)) * (points(i, j) - centres(k, j));
        if (distance < nearest) std::tie(nearest, labels[i]) = std::pair(distance, k);
      }
    }
  };
  const auto eigen = [&] {
    for (int64_t i = 0; i < count; ++i)
      (centres_by_feature.rowwise() - points.row(i)).square().rowwise().sum().minCoeff(&labels[i]);
  };
  // It is quicker, but loses digits for points that are far from the origin.
  Eigen::MatrixXf scores(centre_count, count);
  const auto eigen_product = [&] {
    scores.noalias() = centres.matrix() * points.matrix().transpose();
    const Eigen::VectorXf halves = centres.square().rowwise().sum() / 2;
    for (int64_t i = 0; i < count; ++i) (halves - scores.col(i)).minCoeff(&labels[i]);
  };
  const auto xtensor = [&] {
    const xt::xtensor<float, 2> distances =
        xt::sum(xt::square(xt::view(as_xtensor(points), xt::all(), xt::newaxis()) - as_xtensor(centres)), {2});
    std::ranges::copy(xt::argmin(distances, 1), labels.begin());
  };
  const auto fused = fold::fuse([](const Tensor& x, const Tensor& c) {
    return argmin(sum(square(expand_dims(x, 1) - c), {.axis = 2}), {.axis = 1});
  });
  race.run(
      "k-means " + std::to_string(count) + 'x' + std::to_string(features) + ", k " + std::to_string(centre_count),
      std::span(labels), {{"loop", loop}, {"Eigen", eigen}, {"Eigen's product", eigen_product}, {"xtensor", xtensor}},
      [&](auto threads) -> Work {
        return [&, call = fused.prepare({points, centres}, {.threads = threads})] { call(points, centres, labels); };
      });
}

void normalise_image(Race& race, int64_t height, int64_t width) {
  using Pixels = Eigen::Array<uint8_t, Eigen::Dynamic, 3, Eigen::RowMajor>;
  const Pixels image = Pixels::Random(height * width, 3);
  Eigen::Array<float, Eigen::Dynamic, 3, Eigen::RowMajor> y(image.rows(), 3);
  const auto count = static_cast<double>(image.rows());
  const auto loop = [&] {
    const uint8_t* const __restrict from = image.data();
    float* const __restrict to = y.data();
    const int64_t size = image.size();
    std::array<int64_t, 3> sums = {};
    std::array<int64_t, 3> squares = {};
    for (int64_t i = 0; i < size; i += 3) {
      for (int c = 0; c < 3; ++c) sums[c] += from[i + c], squares[c] += from[i + c] * from[i + c];
    }
    std::array<float, 3> mean = {};
    std::array<float, 3> scale = {};
    for (int c = 0; c < 3; ++c) {
      mean[c] = static_cast<float>(static_cast<double>(sums[c]) / count);
      scale[c] = static_cast<float>(1 / std::sqrt(static_cast<double>(squares[c]) / count - std::pow(mean[c], 2)));
    }
    for (int64_t i = 0; i < size; i += 3) {
      for (int c = 0; c < 3; ++c) to[i + c] = (static_cast<float>(from[i + c]) - mean[c]) * scale[c];
    }
  };
  const auto eigen = [&] {
    const Eigen::Array<double, 1, 3> mean = image.cast<double>().colwise().mean();
    const Eigen::Array<double, 1, 3> scale = (image.cast<double>().rowwise() - mean).square().colwise().mean().rsqrt();
    y = (image.cast<float>().rowwise() - mean.cast<float>().eval()).rowwise() * scale.cast<float>().eval();
  };
  const auto xtensor = [&] {
    const xt::xtensor<double, 2> x = as_xtensor(image);
    const xt::xtensor<double, 1> mean = xt::mean(x, {0}, xt::evaluation_strategy::immediate);
    const xt::xtensor<double, 1> spread = xt::stddev(x, {0}, xt::evaluation_strategy::immediate);
    auto result = as_xtensor(y);
    xt::noalias(result) = (x - mean) / spread;
  };
  const auto fused = fold::fuse([](const Tensor& pixels) {
    const Tensor x = astype(pixels, fold::DType::Float32);
    return (x - mean(x, {.axis = 0})) * rsqrt(var(x, {.axis = 0}));
  });
  race.run("image " + std::to_string(height) + 'x' + std::to_string(width) + "x3", std::span(y.data(), y.size()),
           {{"loop", loop}, {"Eigen", eigen}, {"xtensor", xtensor}}, [&](auto threads) -> Work {
             return [&, call = fused.prepare({image}, {.threads = threads})] { call(image, y); };
           });
}

void softmax_rows(Race& race, int64_t rows, int64_t columns) {
  const Rows x = 4 * Rows::Random(rows, columns);
  Rows y(rows, columns);
  const auto loop = [&] {
    for (int64_t i = 0; i < rows; ++i) {
      const float peak = *std::max_element(&x(i, 0), &x(i, 0) + columns);
      float total = 0;
      for (int64_t j = 0; j < columns; ++j) total += y(i, j) = std::exp(x(i, j) - peak);
      for (int64_t j = 0; j < columns; ++j) y(i, j) *= 1 / total;
    }
  };
  const auto eigen = [&] {
    for (int64_t i = 0; i < rows; ++i) {
      y.row(i) = (x.row(i) - x.row(i).maxCoeff()).exp();
      y.row(i) *= 1 / y.row(i).sum();
    }
  };
  const auto xtensor = [&] {
    const auto now = xt::keep_dims | xt::evaluation_strategy::immediate;
    auto result = as_xtensor(y);
    xt::noalias(result) = xt::exp(as_xtensor(x) - xt::amax(as_xtensor(x), {1}, now));
    xt::noalias(result) /= xt::sum(result, {1}, now);
  };
  const auto fused = fold::fuse([](const Tensor& own) { return softmax(own); });
  race.run("softmax " + std::to_string(rows) + 'x' + std::to_string(columns), std::span(y.data(), y.size()),
           {{"loop", loop}, {"Eigen", eigen}, {"xtensor", xtensor}}, [&](auto threads) -> Work {
             return [&, call = fused.prepare({x}, {.threads = threads})] { call(x.data(), y.data()); };
           });
}

/// The mean and the deviation of each whole window. The peers subtract running sums in float64, which loses digits.
void rolling(Race& race, int64_t length, int64_t window) {
  const Eigen::ArrayXf x = Eigen::ArrayXf::Random(length) + 2;
  const int64_t count = length - window + 1;
  std::vector<float> both(2 * length);
  const auto mean_at = both.begin() + window - 1;
  const auto spread_at = mean_at + length;
  const double share = 1 / static_cast<double>(window);
  const auto clear_starts = [&] {
    std::fill(both.begin(), mean_at, 0);
    std::fill(both.begin() + length, spread_at, 0);
  };
  const auto loop = [&] {
    double sum = x.head(window - 1).cast<double>().sum();
    double squares = x.head(window - 1).cast<double>().square().sum();
    for (int64_t i = 0; i < count; ++i) {
      const double entering = x[i + window - 1];
      const double leaving = i > 0 ? x[i - 1] : 0;
      sum += entering - leaving;
      squares += entering * entering - leaving * leaving;
      mean_at[i] = static_cast<float>(sum * share);
      spread_at[i] = std::sqrt(static_cast<float>(squares * share - sum * share * sum * share));
    }
    clear_starts();
  };
  // Eigen has no scan.
  Eigen::ArrayXXd totals = Eigen::ArrayXXd::Zero(length + 1, 2);
  const auto eigen = [&] {
    for (int64_t i = 0; i < length; ++i)
      totals.row(i + 1) = totals.row(i) + Eigen::Array<double, 1, 2>(x[i], double{x[i]} * x[i]);
    const auto means = (totals.bottomRows(count) - totals.topRows(count)) * share;
    Eigen::Map<Eigen::ArrayXf>(&*mean_at, count) = means.col(0).cast<float>();
    Eigen::Map<Eigen::ArrayXf>(&*spread_at, count) = (means.col(1) - means.col(0).square()).cast<float>().sqrt();
    clear_starts();
  };
  const auto xtensor = [&] {
    xt::xtensor<double, 1> wide = xt::zeros<double>({length + 1});
    std::copy_n(x.data(), length, wide.begin() + 1);
    const auto means_of = [&](const xt::xtensor<double, 1>& sums) -> xt::xtensor<double, 1> {
      return (xt::view(sums, xt::range(window, length + 1)) - xt::view(sums, xt::range(0, count))) * share;
    };
    const auto mean = means_of(xt::cumsum(wide));
    const xt::xtensor<float, 1> spread = xt::sqrt(means_of(xt::cumsum(wide * wide)) - mean * mean);
    std::copy_n(mean.data(), count, mean_at);
    std::copy_n(spread.data(), count, spread_at);
    clear_starts();
  };
  const auto fused = fold::fuse([&](const Tensor& own) {
    return std::pair(moving(fold::Summary::Mean, own, window), moving(fold::Summary::Std, own, window));
  });
  race.run("rolling " + std::to_string(length) + ", window " + std::to_string(window), std::span(both),
           {{"loop", loop}, {"Eigen", eigen}, {"xtensor", xtensor}}, [&](auto threads) -> Work {
             return [&, call = fused.prepare({x}, {.threads = threads})] {
               call(x, both.data(), both.data() + length);
               clear_starts();
             };
           });
}

/// These kernels do next to nothing, so the whole time bounds that of the call.
void cost_of_a_call() {
  const std::array<float, 4> x = {1, 2, 3, 4};
  std::array<float, 4> y = {};
  const fold::Prepared negate = fold::fuse([](const Tensor& own) { return -own; }).prepare({x});
  const fold::Prepared centre = fold::fuse([](const Tensor& own) { return own - max(own); }).prepare({x});
  const std::array<int32_t, 4> ids = {1, 0, 3, 1};
  const auto look_up = [](const Tensor& table, const Tensor& places) { return table[places]; };
  const auto add_up = [](const Tensor& own, const Tensor& labels) {
    return grouped(fold::Summary::Sum, own, labels, {.num_groups = 4});
  };
  const fold::Prepared gather = fold::fuse(look_up).prepare({x, ids});
  const fold::Prepared group = fold::fuse(add_up).prepare({x, ids});
  const fold::Prepared order = fold::fuse([](const Tensor& own) { return sort(own); }).prepare({x});
  const fold::View view = x;
  const std::vector<Contender> calls = {
      {"-x, on ranges", [&] { negate(x, y); }}, {"-x, on a view", [&] { negate(view, y); }},
      {"-x, in place", [&] { negate(y, y); }},  {"x - max(x)", [&] { centre(x, y); }},
      {"x[ids]", [&] { gather(x, ids, y); }},   {"sums of groups", [&] { group(x, ids, y); }},
      {"sort(x)", [&] { order(x, y); }}};
  const std::vector<double> times = best_times(calls);
  for (size_t i = 0; i < calls.size(); ++i) std::printf("%-38s %10.1f ns\n", calls[i].name, times[i] * 1e9);
}

}  // namespace

int main() try {
  Race large;
  nearest_centres(large, 100'000, 3, 16);
  nearest_centres(large, 20'000, 32, 64);
  normalise_image(large, 600, 800);
  normalise_image(large, 2160, 3840);
  softmax_rows(large, 5000, 64);
  softmax_rows(large, 4096, 1000);
  rolling(large, 300'000, 20);
  rolling(large, 4'000'000, 200);
  large.print_means();
  Race small;
  softmax_rows(small, 1, 64);
  cost_of_a_call();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
