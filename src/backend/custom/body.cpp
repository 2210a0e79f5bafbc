#include "backend/custom/body.h"

#include <cstring>

#include "backend/custom/check.h"
#include "graph/custom_definition.h"
#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "runtime/float_mode.h"
#include "shape/memory.h"
#include "support/fail.h"

namespace tilefold {
namespace {

bool is_aligned(const Array& array) { return reinterpret_cast<intptr_t>(array.data) % bytes_of(array.dtype) == 0; }

Array dense_copy(const Array& array) {
  const std::shared_ptr<void> memory = allocate(dense_bytes(array));
  Array copy({memory.get(), Spec(array.dtype, array.shape)}, memory);
  copy_elements(array, copy);
  return copy;
}

/// For a part with one index of each batch axis.
void call_body(const BodyPart& part) {
  const CustomUse& use = *part.use;
  std::vector<Array> tile;
  tile.reserve(use.arguments.size());
  std::vector<std::pair<size_t, Array>> misaligned_results;
  for (int64_t i = 0; i < std::ssize(use.arguments); ++i) {
    Array& array = tile.emplace_back(part.array_of(i, use.arguments[i].axes));
    if (is_aligned(array)) continue;
    if (i >= use.input_count) misaligned_results.emplace_back(i, array);
    array = dense_copy(array);
  }
  for (const auto& [input, result] : use.op->args.in_place) {
    copy_elements(tile[input], tile[use.input_count + result]);
    tile[input] = tile[use.input_count + result];
  }
  if (use.op->args.sync_slots > 0) std::memset(tile.back().data, 0, use.op->args.sync_slots * sizeof(int32_t));
  use.op->body(tile);
  for (const auto& [i, array] : misaligned_results) copy_elements(tile[i], array);
}

void run_batch(const BodyPart& part, int64_t axis) {
  while (axis < part.use->batch_rank && part.extents[axis] == 1) ++axis;
  if (axis == part.use->batch_rank) return call_body(part);
  for (int64_t index = 0; index < part.extents[axis]; ++index) {
    poll_caller();
    BodyPart one = part;
    one.narrow(axis, index, 1);
    run_batch(one, axis + 1);
  }
}

class WholeBody final : public Executable {
 public:
  explicit WholeBody(std::shared_ptr<const Stage> stage) : stage_(std::move(stage)), check_(*stage_) {}

  void run(const Frame& frame) const override {
    const DefaultFloatMode float_mode;
    const BodyPart part = BodyPart::whole(*stage_, frame);
    const std::string& reason = stage_->as<CustomStage>()->fallback_reason;
    if (reason == CustomStage::kBeingChecked) return run_checked(part);
    if (!reason.empty()) return run_unsplit(part);
    // This back end never splits the body, but others do, so its signature is still checked.
    const std::exception_ptr sample_error = check_.run(
        [&](const Sample& sample) { sample.collect(part, Dims(std::vector<int64_t>(part.extents.size()))); });
    part.run();
    if (sample_error) std::rethrow_exception(sample_error);
  }

 private:
  std::shared_ptr<const Stage> stage_;
  SampleCheck check_;
};

}  // namespace

BodyPart BodyPart::whole(const Stage& stage, const Frame& frame) {
  BodyPart part{stage.as<CustomStage>()->use.get(), stage.shape, {}};
  part.arguments.reserve(stage.as<CustomStage>()->sources.size());
  for (const auto& [kind, index] : stage.as<CustomStage>()->sources) {
    if (kind == Source::Kind::Scalar) {
      // A scalar is stored in the low bytes of a 64-bit word, so it has the word's address.
      const auto word = std::make_shared<uint64_t>(frame.scalars[index]);
      part.arguments.push_back(
          {reinterpret_cast<std::byte*>(word.get()), Dims(std::vector<int64_t>(stage.shape.size())), word});
    } else {
      const Operand& operand = stage.operands[index];
      part.arguments.push_back(
          {std::bit_cast<std::byte*>(frame.address_of(operand)), operand.stride_bytes, frame.owners[operand.buffer]});
    }
  }
  return part;
}

void BodyPart::narrow(int64_t axis, int64_t first, int64_t count) {
  extents[axis] = count;
  for (Argument& argument : arguments) argument.data += first * argument.stride_bytes[axis];
}

Array BodyPart::array_of(int64_t argument, AxisSet axes) const {
  const auto& [data, stride_bytes, owner] = arguments[argument];
  MutableView view;
  view.data = data;
  view.dtype = use->arguments[argument].dtype;
  for (const int64_t axis : list_of(axes)) {
    view.shape.push_back(extents[axis]);
    view.stride_bytes.push_back(stride_bytes[axis]);
  }
  // An axis of one element has no stride in the IR. It gets a dense one, since bodies may rely on that.
  for (int64_t i = view.rank(), dense = bytes_of(view.dtype); i-- > 0; dense = view.shape[i] * view.stride_bytes[i]) {
    if (view.shape[i] <= 1) view.stride_bytes[i] = dense;
  }
  return Array(view, owner);
}

void BodyPart::run() const { run_batch(*this, 0); }

void expect_host_body(const Stage& stage) {
  const CustomDefinition& op = *stage.as<CustomStage>()->use->op;
  if (!op.body) fail<TypeError>("{} has no body for the host", op.args.name);
}

std::unique_ptr<Executable> prepare_whole_body(std::shared_ptr<const Stage> stage) {
  expect_host_body(*stage);
  return std::make_unique<WholeBody>(std::move(stage));
}

}  // namespace tilefold
