#include "backend/custom/trial.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "graph/custom_definition.h"
#include "runtime/allocator.h"
#include "scalar/promotion.h"
#include "shape/memory.h"
#include "support/arithmetic.h"

namespace tilefold {
namespace {

AxisSet with_batch(const CustomUse& use, int64_t argument) {
  AxisSet axes = use.arguments[argument].axes;
  for (int64_t axis = 0; axis < use.batch_rank; ++axis) axes.set(axis);
  return axes;
}

}  // namespace

Array batched_array(const BodyPart& part, int64_t argument) {
  return part.array_of(argument, with_batch(*part.use, argument));
}

void reallocate(BodyPart& part, int64_t argument) {
  const Dims axes = list_of(with_batch(*part.use, argument));
  Dims shape;
  for (const int64_t axis : axes) shape.push_back(part.extents[axis]);
  const Spec dense(part.use->arguments[argument].dtype, shape);
  const std::shared_ptr<void> memory = allocate(dense_bytes(dense));
  Dims strides(std::vector<int64_t>(part.use->rank()));
  for (int64_t i = 0; i < axes.size(); ++i) strides[axes[i]] = dense.stride_bytes[i];
  part.arguments[argument] = {static_cast<std::byte*>(memory.get()), strides, memory};
}

int64_t end_of_results(const CustomUse& use) { return use.input_count + std::ssize(use.op->results); }

Trial::Trial(BodyPart given, unsigned char fill) : part_(std::move(given)), fill_(static_cast<char>(fill)) {
  for (int64_t i = 0; i < end_of_results(*part_.use); ++i) {
    const bool is_result = i >= part_.use->input_count;
    if (is_result) reallocate(part_, i);
    arrays_.push_back(batched_array(part_, i));
    if (is_result) std::memset(arrays_[i].data, fill, bytes_in(i).size());
  }
}

Trial Trial::on_copies(const BodyPart& given, unsigned char fill) {
  BodyPart copied = given;
  for (int64_t i = 0; i < given.use->input_count; ++i) {
    reallocate(copied, i);
    copy_elements(batched_array(given, i), batched_array(copied, i));
  }
  return {std::move(copied), fill};
}

std::string_view Trial::bytes_in(int64_t argument) const {
  const Array& own = arrays_[argument];
  return {static_cast<const char*>(own.data), static_cast<size_t>(dense_bytes(own))};
}

Number Trial::element(int64_t argument, int64_t index) const {
  const Array& own = arrays_[argument];
  return Number::load(own.dtype, static_cast<const char*>(own.data) + index * bytes_of(own.dtype), false);
}

bool Trial::is_unwritten(int64_t argument, int64_t index) const {
  const Array& own = arrays_[argument];
  const std::string_view bytes(static_cast<const char*>(own.data) + index * bytes_of(own.dtype), bytes_of(own.dtype));
  return bytes.find_first_not_of(fill_) == std::string_view::npos;
}

bool Trial::may_have_unwritten(int64_t argument) const {
  return bytes_in(argument).find(std::string(bytes_of(arrays_[argument].dtype), fill_)) != std::string_view::npos;
}

void Trial::perturb_inputs(std::minstd_rand& random) {
  std::bernoulli_distribution coin;
  for (int64_t argument = 0; argument < part_.use->input_count; ++argument) {
    const Array& own = arrays_[argument];
    for (int64_t i = 0, count = is_float(own.dtype) ? own.size() : 0; i < count; ++i) {
      Number number = element(argument, i);
      if (!std::isnormal(number.as_double()) || !coin(random)) continue;
      number.bits ^= 1;
      number.store(static_cast<char*>(own.data) + i * bytes_of(own.dtype), false);
    }
  }
}

void Trial::run_in_pieces(int64_t axis) const {
  const int64_t extent = part_.extents[axis];
  const int64_t middle = (extent + 2) / 2;
  for (const auto& [first, end] : {std::pair<int64_t, int64_t>{0, 1}, {middle, extent}, {1, middle}}) {
    BodyPart piece = part_;
    piece.narrow(axis, first, end - first);
    if (first < end) piece.run();
  }
}

void Trial::copy_results_to(const BodyPart& target) const {
  for (int64_t i = part_.use->input_count; i < end_of_results(*part_.use); ++i)
    copy_elements(arrays_[i], batched_array(target, i));
}

}  // namespace tilefold
