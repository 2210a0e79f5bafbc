#include "engine/batched_call.h"

#include <algorithm>

#include "engine/call.h"
#include "engine/plan_cache.h"
#include "runtime/thread_pool.h"
#include "support/fail.h"
#include "tilefold/options.h"

namespace tilefold {
namespace {

/// The arguments for one index of the batch.
class BatchItem {
 public:
  BatchItem(const CallArguments& whole, int64_t batch_rank) : whole_(whole), batch_rank_(batch_rank) {
    for (const View* array : whole.arrays) arrays_.push_back(without_batch(*array));
    for (const MutableView* out : whole.outs) outs_.push_back(without_batch(*out));
    for (const View& array : arrays_) arguments_.arrays.push_back(&array);
    for (const MutableView& out : outs_) arguments_.outs.push_back(&out);
    arguments_.scalars = whole.scalars;
  }
  BatchItem(const BatchItem&) = delete;
  BatchItem& operator=(const BatchItem&) = delete;
  ~BatchItem() = default;

  const CallArguments& arguments() const { return arguments_; }

  /// Takes a row-major index, and gives the addresses of the results.
  SmallVector<void*, 8> move_to(int64_t index) {
    for (int64_t i = 0; View & array : arrays_) {
      const View& all = *whole_.arrays[i++];
      array.data = static_cast<const std::byte*>(all.data) + offset_in(all, index);
    }
    SmallVector<void*, 8> addresses;
    for (MutableView& out : outs_) {
      const MutableView& all = *whole_.outs[addresses.size()];
      addresses.push_back(out.data = static_cast<std::byte*>(all.data) + offset_in(all, index));
    }
    return addresses;
  }

 private:
  template <class AnyView>
  AnyView without_batch(AnyView view) const {
    view.shape = Dims(std::span(view.shape.begin() + batch_rank_, view.shape.end()));
    view.stride_bytes = Dims(std::span(view.stride_bytes.begin() + batch_rank_, view.stride_bytes.end()));
    return view;
  }

  int64_t offset_in(const Spec& array, int64_t index) const {
    int64_t offset = 0;
    for (int64_t axis = batch_rank_; axis-- > 0;) {
      const int64_t extent = whole_.outs[0]->shape[axis];
      if (array.shape[axis] > 1) offset += index % extent * array.stride_bytes[axis];
      index /= extent;
    }
    return offset;
  }

  const CallArguments& whole_;
  int64_t batch_rank_;
  std::vector<View> arrays_;
  std::vector<MutableView> outs_;
  CallArguments arguments_;
};

}  // namespace

void run_batched(const Formula& formula, const CallArguments& arguments, int64_t batch_rank,
                 const std::shared_ptr<void>& owner) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < batch_rank; ++axis) count *= arguments.outs[0]->shape[axis];
  BatchItem first(arguments, batch_rank);
  const Call call(formula, first.arguments());
  if (!call.holds()) throw ValueError("it was traced for other shapes or numbers");
  if (call.device().is_cuda()) {
    for (int64_t i = 0; i < count; ++i) call.run(first.move_to(i).data(), owner);
    return;
  }
  // Items that are too small for several threads each are shared out among them instead.
  constexpr double kWorkPerTask = 1 << 17;
  const std::shared_ptr<const Plan> plan = plan_for(formula, first.arguments(), Device());
  const auto items_per_task = static_cast<int64_t>(kWorkPerTask / (plan->work + kWorkPerTask / 256)) + 1;
  const int64_t threads = plan->work < 4 * kWorkPerTask && !plan->calls_bodies ? plan->threads : 1;
  parallel_for(ceil_div(count, items_per_task), threads, [&](int64_t task) {
    BatchItem item(arguments, batch_rank);
    const Call own(plan, item.arguments());
    for (int64_t i = task * items_per_task; i < std::min(count, (task + 1) * items_per_task); ++i)
      own.run(item.move_to(i).data(), owner);
  });
}

}  // namespace tilefold
