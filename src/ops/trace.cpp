#include "ops/trace.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "ops/lowering.h"
#include "support/fail.h"

namespace tilefold {
namespace {

struct ArrayArgument {
  static constexpr std::string_view kName = "array";
  static constexpr bool kHasNoGradient = true;

  TensorType infer() const { return {dtype, example}; }
  Term lower(Lowering& to) const { return to.graph().input(name, dtype, example.size()); }

  int64_t position = 0;
  std::string name;
  DType dtype = DType::Bool;
  Dims example;
};
void fields(auto& archive, const ArrayArgument& x) { archive(x.position, x.name, x.dtype, x.example.size()); }

struct NumberArgument {
  static constexpr std::string_view kName = "number";
  static constexpr bool kHasNoGradient = true;

  TensorType infer() const { return {.dtype = example.dtype, .is_weak = true, .value = example}; }
  Term lower(Lowering& to) const { return to.graph().scalar(example.dtype); }

  int64_t position = 0;
  Number example;
};
void fields(auto& archive, const NumberArgument& x) { archive(x.position, x.example.dtype); }

}  // namespace

bool is_array_argument(const Operation& operation) { return operation.name() == ArrayArgument::kName; }
bool is_number_argument(const Operation& operation) { return operation.name() == NumberArgument::kName; }

Digest Recording::hash() const {
  ArchiveWriter archive;
  // Two calls of a body with side effects hash alike, so an operand is also named by its position.
  std::unordered_map<const Operation*, int64_t> positions;
  const auto add_position = [&](const Tensor& x) { archive(positions.at(Operation::of(x).get())); };
  for (const auto& operation : operations) {
    archive(operation->hash());
    operation->for_each_operand(add_position);
    positions.emplace(operation.get(), std::ssize(positions));
  }
  archive(name, results);
  std::ranges::for_each(results, add_position);
  return digest_of(archive.bytes());
}

Operations with_dependencies(const Operations& roots, const std::function<bool(const Tensor&)>& is_given) {
  Operations ordered;
  std::unordered_set<const Operation*> placed;
  Operations open(roots.rbegin(), roots.rend());
  while (!open.empty()) {
    const std::shared_ptr<const Operation> operation = open.back();
    const int64_t depth = std::ssize(open);
    if (!placed.contains(operation.get())) {
      operation->for_each_operand([&](const Tensor& operand) {
        if (!placed.contains(Operation::of(operand).get()) && !(is_given && is_given(operand)))
          open.push_back(Operation::of(operand));
      });
    }
    std::reverse(open.begin() + depth, open.end());
    if (std::ssize(open) > depth) continue;
    if (placed.insert(operation.get()).second) ordered.push_back(operation);
    open.pop_back();
  }
  return ordered;
}

std::shared_ptr<TraceLog> TraceLog::common(std::shared_ptr<TraceLog> a, std::shared_ptr<TraceLog> b) {
  if (!a || !b || a == b) return a ? std::move(a) : std::move(b);
  if (a->is_inner_ == b->is_inner_) refuse_foreign_tensor();
  return a->is_inner_ ? std::move(a) : std::move(b);
}

void TraceLog::refuse_foreign_tensor() { throw TypeError("a traced array is used outside the call that made it"); }

void TraceLog::add(std::shared_ptr<const Operation> operation) {
  const std::scoped_lock guard(mutex_);
  if (operation->kind() != OperationKind::Query && --allowance_ < 0)
    fail<ValueError>("the function has more than {} operations; fuse it in parts", kMaxOperations);
  operations_.push_back(std::move(operation));
}

void TraceLog::fail_with(const std::exception_ptr& error) {
  const std::scoped_lock guard(mutex_);
  if (!error_) error_ = error;
}

Trace::Trace(std::string name, Purpose purpose) : name_(std::move(name)) {
  log_->is_inner_ = purpose == Purpose::Combine;
  if (purpose == Purpose::Rewrite) log_->allowance_ = std::numeric_limits<int64_t>::max();
}

Tensor Trace::input(std::string name, const Spec& example) {
  example.check();
  return record(ArrayArgument{argument_count_++, std::move(name), example.dtype, example.shape}, log_);
}

Tensor Trace::scalar(Number example) { return record(NumberArgument{argument_count_++, example}, log_); }

Recording Trace::finish(const Tensors& results) && {
  const std::shared_ptr<TraceLog> log = std::move(log_);
  const std::scoped_lock guard(log->mutex_);
  if (log->error_) std::rethrow_exception(log->error_);
  for (const Tensor& result : results) {
    TraceLog::common(log, Operation::of(result)->trace());
    log->operations_.push_back(Operation::of(result));
  }
  return {std::move(name_), with_dependencies(log->operations_), results};
}

}  // namespace tilefold
