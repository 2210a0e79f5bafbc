// Selections from long rows, by Floyd and Rivest's method. A random sample gives two keys that almost surely enclose
// each wanted rank. One pass then counts the keys below that bracket and collects those inside it, and the selection
// is made among these. If a bracket has missed its rank, the pass is repeated with wider ones.

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "backend/cpu/sort/sort_runner.h"

namespace tilefold::cpu {
namespace {

/// A bracket reaches so many standard deviations to each side, and so misses once in 150,000 times.
constexpr double kBracketDeviations = 4.5;

/// What some of a row holds for one bracket. Keys that equal an end are only counted, so ties take no memory.
template <class Key>
struct Haul {
  void add(Haul&& other) {
    below += other.below;
    at_low += other.at_low;
    at_high += other.at_high;
    inside.insert(inside.end(), other.inside.begin(), other.inside.end());
    other.inside = {};
  }

  int64_t below = 0;
  int64_t at_low = 0;
  WorkVector<Key> inside;
  int64_t at_high = 0;
};

template <class Key>
struct RowTally {
  int64_t present = 0;
  WorkVector<Haul<Key>> hauls;
};

/// They ascend, and do not overlap.
template <class Key>
using Brackets = WorkVector<KeyRange<Key>>;

template <class Key>
class BracketingRunner final : public SortRunner {
 public:
  BracketingRunner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings)
      : SortRunner(problem, tiling, surroundings),
        selection_(std::get<Selection>(sort().query)),
        sample_count_(samples_for(length(), level_count())),
        pitch_(pitch_for(piece_length())),
        sampler_(reader_of(1, 1)),
        reader_(reader_of_pieces(pitch_)),
        writer_(writer_of(1, 1)) {}

 private:
  /// A larger sample costs cache misses, and a smaller one leaves more keys inside the brackets.
  static int64_t samples_for(int64_t length, int64_t levels) {
    const double balanced = std::pow(static_cast<double>(length) * static_cast<double>(levels), 2.0 / 3) / 6;
    return std::min(static_cast<int64_t>(balanced), length / 64);
  }

  uint64_t run_task(const Task& task) const override {
    RankTable ranks(selection_.rank, task.levels);
    const Scratch<Key> samples((rows() + 1) * sample_count_);
    const SelectedKeys<Key> states(level_count() * rows());
    uint64_t failed = 0;
    for (int64_t tile = task.tiles.first; tile < task.tiles.end; ++tile) {
      const Cursor corner = corner_of(task, tile);
      take_samples(task, corner, samples);
      for (double deviations = kBracketDeviations; !settle(task, corner, samples, deviations, ranks, states);)
        deviations *= 4;
      failed |= states.write(writer_, corner, task.mode);
    }
    return failed;
  }

  /// Leaves each row's sample sorted.
  void take_samples(const Task& task, const Cursor& corner, const Scratch<Key>& samples) const {
    const int64_t shares = share_count(task);
    parallel_for(shares, task.threads, [&](int64_t index) {
      constexpr int64_t kAhead = 8;
      std::mt19937_64 random(index);
      std::array<Cursor, kAhead> coming;
      const Scratch<Key> drawn(2 * rows());
      const auto [first, end] = Share::of(sample_count_, shares, index);
      for (int64_t i = first - kAhead; i < end; ++i) {
        Cursor& point = coming[(i + kAhead) % kAhead];
        if (i >= first) sampler_.run(point, {drawn.at(), drawn.at(rows())});
        for (int64_t row = 0; i >= first && row < rows(); ++row) samples[row * sample_count_ + i] = drawn[row];
        point = random_point(corner, random);
        __builtin_prefetch(std::bit_cast<const void*>(point[Cursor::Addresses]));
      }
    });
    for (int64_t row = 0; row < rows(); ++row) {
      Key* const own = samples.at(row * sample_count_);
      loops_.sort(own, samples.at(rows() * sample_count_), sample_count_, own);
    }
  }

  Cursor random_point(Cursor point, std::mt19937_64& random) const {
    for (int64_t index = 1; index < layout().rank(); index += 2) {
      const Axis& axis = layout().axes[index];
      const auto steps = static_cast<int64_t>(random() % axis.extent);
      for (int64_t i = 0; i < std::ssize(axis.stride_bytes); ++i)
        point[Cursor::Addresses + i] += steps * axis.stride_bytes[i];
    }
    return point;
  }

  int64_t ranked_among(int64_t present) const {
    return std::max<int64_t>(selection_.gaps == Selection::Gaps::Skipped ? present : length(), 1);
  }

  Brackets<Key> brackets_for(const Key* sample, double deviations, RankTable& ranks) const {
    const auto size = static_cast<double>(sample_count_);
    const double keys_per_sample = static_cast<double>(length()) / size;
    const auto present = static_cast<double>(loops_.count_below(sample, sample_count_, kHighestKey<Key>));
    Brackets<Key> brackets;
    for (const int64_t rank : ranks.wanted(ranked_among(std::llround(present * keys_per_sample))).ranks) {
      const double place = static_cast<double>(rank) / keys_per_sample;
      const double margin = deviations * (std::sqrt(std::max(place * (1 - place / size), 0.0)) + 1);
      KeyRange<Key> own;
      if (place - margin >= 0) own.low = sample[static_cast<int64_t>(place - margin)];
      if (place + margin < size) own.high = sample[static_cast<int64_t>(place + margin)];
      for (; !brackets.empty() && brackets.back().high >= own.low; brackets.pop_back())
        own = {std::min(own.low, brackets.back().low), std::max(own.high, brackets.back().high)};
      brackets.push_back(own);
    }
    return brackets;
  }

  /// One pass over a tile. Gives whether every bracket held its ranks.
  bool settle(const Task& task, const Cursor& corner, const Scratch<Key>& samples, double deviations, RankTable& ranks,
              const SelectedKeys<Key>& states) const {
    WorkVector<Brackets<Key>> brackets;
    WorkVector<RowTally<Key>> blank;
    for (int64_t row = 0; row < rows(); ++row) {
      brackets.push_back(brackets_for(samples.at(row * sample_count_), deviations, ranks));
      blank.push_back({0, WorkVector<Haul<Key>>(brackets.back().size())});
    }
    WorkVector<WorkVector<RowTally<Key>>> tallies(share_count(task), blank);
    for_shares_of_pieces(task, [&](Share pieces, int64_t share) { tally(corner, pieces, brackets, tallies[share]); });

    WorkVector<Key> found;
    for (int64_t row = 0; row < rows(); ++row) {
      RowTally<Key> all = total_of(tallies, row);
      const WantedRanks& wanted = ranks.wanted(ranked_among(all.present));
      found.clear();
      for (size_t i = 0; i < all.hauls.size(); ++i) find_in(all.hauls[i], brackets[row][i], wanted.ranks, found);
      if (found.size() < wanted.ranks.size()) return false;
      states.set(row, rows(), wanted, found.data(), all.present);
    }
    return true;
  }

  static RowTally<Key> total_of(WorkVector<WorkVector<RowTally<Key>>>& tallies, int64_t row) {
    RowTally<Key> all = std::move(tallies[0][row]);
    for (WorkVector<RowTally<Key>>& share : std::span(tallies).subspan(1)) {
      all.present += share[row].present;
      for (size_t i = 0; i < all.hauls.size(); ++i) all.hauls[i].add(std::move(share[row].hauls[i]));
    }
    return all;
  }

  void tally(const Cursor& corner, Share pieces, const WorkVector<Brackets<Key>>& brackets,
             WorkVector<RowTally<Key>>& tallies) const {
    const Scratch<Key> keys(rows() * pitch_);
    const Scratch<Key> labels(sort().label ? rows() * pitch_ : 0);
    const Scratch<Key> spare((ceil_log2(2 * level_count()) + 2) * (piece_length() + kMaxKeyLanes));
    for (int64_t index = pieces.first; index < pieces.end; ++index) {
      const Piece piece = piece_of(corner, index);
      reader_.run(piece.corner, {keys.at(), labels.at()});
      const int64_t count = piece_length() - piece.repeated;
      for (int64_t row = 0, first = piece.repeated; row < rows(); ++row, first += pitch_) {
        tallies[row].present += present_among(keys.at(first), labels.at(first), count, selection_.gaps);
        collect(keys.at(first), count, 0, brackets[row], tallies[row].hauls.data(), spare.at());
      }
    }
  }

  /// Keeps the keys from the first bracket to the last, and hands these to each half of the brackets. `below` more keys
  /// have been dropped already.
  void collect(const Key* keys, int64_t count, int64_t below, std::span<const KeyRange<Key>> brackets, Haul<Key>* hauls,
               Key* kept) const {
    const KeyRange<Key> range{brackets.front().low, brackets.back().high};
    const Filtered within = loops_.filter(keys, count, range, kept);
    Key* const spare = kept + within.kept + kMaxKeyLanes;
    if (const size_t half = brackets.size() / 2; half > 0) {
      collect(kept, within.kept, below + within.below, brackets.first(half), hauls, spare);
      return collect(kept, within.kept, below + within.below, brackets.subspan(half), hauls + half, spare);
    }
    const Filtered inside = range.low == range.high
                                ? Filtered{within.kept, 0}
                                : loops_.filter(kept, within.kept, {range.low + 1, range.high - 1}, spare);
    hauls->below += below + within.below;
    hauls->at_low += inside.below;
    hauls->inside.insert(hauls->inside.end(), spare, spare + inside.kept);
    hauls->at_high += within.kept - inside.below - inside.kept;
  }

  /// Appends the keys of the next ranks, for as long as those lie in the bracket.
  void find_in(Haul<Key>& haul, KeyRange<Key> bracket, const WorkVector<int64_t>& ranks, WorkVector<Key>& found) const {
    const auto is_next_in = [&](int64_t first, int64_t count) {
      return found.size() < ranks.size() && ranks[found.size()] >= first && ranks[found.size()] < first + count;
    };
    while (is_next_in(haul.below, haul.at_low)) found.push_back(bracket.low);
    const int64_t first = haul.below + haul.at_low;
    const int64_t count = std::ssize(haul.inside);
    WorkVector<int64_t> inner;
    for (; is_next_in(first, count); found.emplace_back()) inner.push_back(ranks[found.size()] - first);
    const Scratch<Key> spare(count);
    loops_.select(haul.inside.data(), spare.at(), count, inner.data(), std::ssize(inner),
                  found.data() + found.size() - inner.size());
    while (is_next_in(first + count, haul.at_high)) found.push_back(bracket.high);
  }

  const KeyLoops<Key>& loops_ = key_loops<Key>();
  const Selection& selection_;
  int64_t sample_count_;
  int64_t pitch_;
  BoxMap sampler_;
  BoxMap reader_;
  BoxMap writer_;
};

}  // namespace

std::unique_ptr<Runner> bracketing_runner(const Problem& problem, const Tiling& tiling,
                                          const Surroundings& surroundings) {
  return runner_for_keys<BracketingRunner>(problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
