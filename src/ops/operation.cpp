#include "ops/operation.h"

#include "graph/binding.h"
#include "graph/shape_rules.h"
#include "ops/lowering.h"
#include "ops/trace.h"

namespace tilefold {

std::shared_ptr<TraceLog> Operation::trace() const {
  if (!trace_) return nullptr;
  if (std::shared_ptr<TraceLog> log = trace_->lock()) return log;
  TraceLog::refuse_foreign_tensor();
}

Tensor Operation::result(std::shared_ptr<const Operation> operation, int64_t index) {
  return {std::move(operation), index};
}

Tensors Operation::record(const std::shared_ptr<Operation>& operation, std::shared_ptr<TraceLog> trace) {
  operation->for_each_operand([&](const Tensor& operand) { trace = TraceLog::common(trace, of(operand)->trace()); });
  try {
    operation->types_ = operation->infer();
    for (const TensorType& type : operation->types_) check_size(type.shape, type.dtype);
  } catch (const ValueError&) {
    if (trace) trace->fail_with(std::current_exception());
    throw;
  }
  operation->hash_ = operation->hash_fields();
  if (operation->kind() == OperationKind::Pointwise && operation->types_[0].shape.empty())
    operation->evaluate_on_host();
  if (trace) {
    operation->trace_ = trace;
    trace->add(operation);
  }
  Tensors results;
  results.reserve(operation->types_.size());
  for (int64_t i = 0; i < std::ssize(operation->types_); ++i) results.push_back(result(operation, i));
  return results;
}

// The lowering decides, so that the value is the one that a kernel will be given. It may find a constant even where an
// operand is an array's element: `isnan` of an integer is false.
void Operation::evaluate_on_host() {
  const DefaultFloatMode mode;
  Graph graph("");
  Lowering lowering(graph);
  Binding binding({}, {});
  for_each_operand([&](const Tensor& operand) {
    const TensorType& type = type_of(operand);
    if (!type.value) {
      binding.add_input(Spec(type.dtype, Dims()));
      lowering.define(operand, graph.input("", type.dtype, 0));
    } else if (type.is_constant) {
      lowering.define(operand, graph.constant(*type.value));
    } else {
      binding.add_scalar(*type.value);
      lowering.define(operand, graph.scalar(type.value->dtype));
    }
  });
  const Term term = lower(lowering)[0];
  if (!graph[term].is_host_scalar) return;
  binding.extend(graph);
  types_[0].value = binding[term].value;
  types_[0].is_constant = graph[term].as<ConstantNode>() != nullptr;
}

void Operation::release_operands() {
  std::vector<std::shared_ptr<const Operation>> orphans;
  // Nothing else can see an operation that is about to be destroyed, so its operands may be taken from it.
  const auto take = [&](const Tensor& operand) {
    std::shared_ptr<const Operation> source = std::move(const_cast<Tensor&>(operand).operation_);
    if (source.use_count() == 1) orphans.push_back(std::move(source));
  };
  for_each_operand(take);
  while (!orphans.empty()) {
    const std::shared_ptr<const Operation> orphan = std::move(orphans.back());
    orphans.pop_back();
    orphan->for_each_operand(take);
  }
}

DType Tensor::dtype() const { return type_of(*this).dtype; }
int64_t Tensor::rank() const { return shape_of(*this).size(); }
bool Tensor::is_weak() const { return type_of(*this).is_weak; }
bool Tensor::is_known() const { return type_of(*this).value.has_value(); }

}  // namespace tilefold
