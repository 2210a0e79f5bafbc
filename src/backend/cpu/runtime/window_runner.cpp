#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/stage_tiling.h"
#include "backend/cpu/runtime/runner.h"
#include "backend/cpu/runtime/schedule.h"
#include "runtime/allocator.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {
namespace {

/// Along a row, at least this many intervals ahead are prefetched.
constexpr int64_t kIntervalsAhead = 3;
/// Any core's own caches hold this much.
constexpr int64_t kMaxNearTailBytes = 256 << 10;
constexpr int64_t kMaxElementsPerCall = 1 << 20;

class WindowRunner final : public Runner {
 public:
  WindowRunner(const WindowForm& form, const StageCode& code, const Problem& problem, const Tiling& tiling,
               const Surroundings& surroundings)
      : stage_(problem.stage),
        form_(form),
        window_(problem.stage->as<WindowStage>()->window),
        order_(problem.order_as<WindowOrder>()),
        tiles_(output_tiles(problem.layout, tiling)),
        length_(problem.layout.reduced_count),
        stretch_(tiling.data.r_chunk_length),
        threads_(surroundings.threads),
        has_stretch_per_lane_(has_stretch_per_lane(problem)) {
    const Stage& stage = *problem.stage;
    const Axis& run = problem.layout.axes[order_.run_axis];
    tasks_along_ = ceil_div(length_ + window_.lead, stretch_);
    if (has_stretch_per_lane_) {
      lanes_start_ = ceil_align(window_.length, order_.period());
      lane_stretches_ = std::max<int64_t>(length_ - lanes_start_, 0) / stretch_;
      tasks_along_ = 2 + ceil_div(lane_stretches_, kRunsPerTile);
    }
    code_ = functions_of<WindowFunctions>(code);

    const bool has_columns = tiling.data.a_split_axis > order_.run_axis;
    call_columns_ = has_columns ? ceil_align(tiles_.factor, form.width) : form.width;
    lane_ = step_along(window_lanes(problem, tiling));
    steps_ = Steps{.lane = lane_,
                   .run = step_along(run),
                   .near = step_along(run, WindowOrder::kInterval *
                                               (has_columns ? 1 : std::max(kIntervalsAhead, form.span_intervals)))}
                 .packed(std::ssize(stage.operands));
    if (surroundings.streams_stores) storing_ = Storing::Streamed;
    has_far_tails_ = window_.length > kMaxNearTailBytes / (call_columns_ * lane_bytes(stage));
    const Scanner& scanner = stage.scan().scanner;
    scratch_bytes_ = checked_mul(call_columns_, total_bytes(scanner.carry_dtypes()) +
                                                    order_.block_intervals * total_bytes(scanner.monoid.dtypes()));
  }

  uint64_t run(const Cursor& origin, RunMode mode, std::byte* /*scratch*/) const override {
    return run_batches(tiles_.chunk_count * tasks_along_, threads_, [&](auto batch) {
      const uint64_t failed = slide_all(origin, batch, mode, thread_scratch(scratch_bytes_));
      if (storing_ == Storing::Streamed) complete_streamed_stores();
      return failed;
    });
  }

  int64_t scratch_bytes() const override { return 0; }

  bool record(const Cursor& origin, RunMode mode, Tape& tape) const override {
    if (threads_ > 1 || storing_ == Storing::Streamed) return false;
    tape.parts.push_back({stage_.get(), form_, {reinterpret_cast<void*>(code_->slide)}});
    slide_all(origin, std::views::iota(int64_t{0}, tiles_.chunk_count * tasks_along_), mode,
              tape.add_memory(scratch_bytes_), &tape);
    return true;
  }

 private:
  uint64_t slide_all(const Cursor& origin, std::ranges::iota_view<int64_t, int64_t> batch, RunMode mode,
                     std::byte* states, Tape* tape = nullptr) const {
    uint64_t failed = 0;
    WindowCall call{.run_length = length_,
                    .window = window_.length,
                    .lead = window_.lead,
                    .block_intervals = order_.block_intervals,
                    .tail_length = order_.tail_length,
                    .batch_length = order_.batch_length,
                    .has_far_tails = has_far_tails_ ? 1 : 0,
                    .storing = storing_for(mode, storing_),
                    .states = states};
    for (const int64_t piece : batch) {
      Cursor start = origin;
      const int64_t columns = tiles_.seek(piece / tasks_along_, start).count;
      failed |= slide(start, share_of(piece % tasks_along_, columns), call, tape);
    }
    return failed;
  }

  /// The windows that end from `first` to before `end` in the first lane, and as many in each of the others.
  struct Share {
    int64_t first;
    int64_t end;
    int64_t lanes;
  };

  /// All lanes must agree on which elements exist. So if lanes take stretches of one row, the start and the end of that
  /// row are tasks of their own, with one lane.
  Share share_of(int64_t task, int64_t columns) const {
    const int64_t end = length_ + window_.lead;
    if (!has_stretch_per_lane_) return {task * stretch_, std::min((task + 1) * stretch_, end), columns};
    if (task == 0) return {0, std::min(lanes_start_, end), 1};
    if (task == 1) return {std::min(lanes_start_ + lane_stretches_ * stretch_, end), end, 1};
    const int64_t stretch = (task - 2) * kRunsPerTile;
    const int64_t first = lanes_start_ + stretch * stretch_;
    return {first, first + stretch_, std::min(kRunsPerTile, lane_stretches_ - stretch)};
  }

  uint64_t slide(Cursor start, Share share, WindowCall& call, Tape* tape) const {
    call.first = std::max<int64_t>(share.first - order_.block_intervals * WindowOrder::kInterval, 0);
    call.first_stored = std::max(share.first, window_.lead);
    call.end = share.end;
    uint64_t failed = 0;
    for (int64_t left = share.lanes; left > 0 && call.first_stored < call.end; left -= call_columns_) {
      call.columns = std::min(left, call_columns_);
      failed |= slide_in_steps(start, call, tape);
      start.advance(lane_, call_columns_);
    }
    return failed;
  }

  /// Compiled code cannot be interrupted, so a long stretch takes several calls.
  uint64_t slide_in_steps(const Cursor& start, WindowCall call, Tape* tape) const {
    const int64_t end = call.end;
    const int64_t intervals = ceil_div(kMaxElementsPerCall, call_columns_ * WindowOrder::kInterval);
    for (uint64_t failed = 0;;) {
      poll_caller();
      call.end = std::min(end, call.first + (call.intervals_done + intervals) * WindowOrder::kInterval);
      failed |= call_or_record(tape, code_->slide, start, steps_, call);
      if (call.end == end) return failed;
      call.intervals_done += intervals;
      call.next_slot = call.intervals_done % std::max<int64_t>(call.block_intervals, 1);
    }
  }

  std::shared_ptr<const Stage> stage_;
  WindowForm form_;
  Window window_;
  WindowOrder order_;
  std::shared_ptr<const WindowFunctions> code_;
  ChunkedLoops tiles_;
  Cursor lane_;
  std::vector<int64_t> steps_;
  int64_t length_;
  int64_t stretch_;
  int64_t threads_;
  bool has_stretch_per_lane_;
  bool has_far_tails_ = false;
  int64_t lanes_start_ = 0;     ///< Where the stretches that share vectors start.
  int64_t lane_stretches_ = 0;  ///< How many of them a row has.
  int64_t tasks_along_ = 1;
  int64_t call_columns_ = 1;
  int64_t scratch_bytes_ = 0;
  Storing storing_ = Storing::Cached;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const WindowForm& form, const StageCode& code, const Problem& problem,
                                    const Tiling& tiling, const Surroundings& surroundings) {
  return std::make_unique<WindowRunner>(form, code, problem, tiling, surroundings);
}

}  // namespace tilefold::cpu
