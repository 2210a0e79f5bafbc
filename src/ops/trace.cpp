#include "ops/trace.h"

#include <atomic>

#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constinit thread_local Trace* innermost = nullptr;
constinit std::atomic<uint64_t> traces_begun = 0;

}  // namespace

Trace::Trace(std::string name)
    : outer_(std::exchange(innermost, this)), serial_(++traces_begun), graph_(std::move(name)) {}

Trace::~Trace() { innermost = outer_; }

bool Trace::is_active() { return innermost != nullptr; }

Trace& Trace::current() {
  if (innermost == nullptr) throw TypeError("a traced array is used outside the fused function that made it");
  return *innermost;
}

Tensor Trace::input(std::string name, const Spec& example) {
  example.check();
  binding_.add_input(example);
  return tensor(graph_.input(std::move(name), example.dtype, example.rank()), example.dtype);
}

Tensor Trace::scalar(Number example) {
  binding_.add_scalar(example);
  return tensor(graph_.scalar(example.dtype), example.dtype, true);
}

Graph Trace::finish(const Tensors& results) && {
  for (const Tensor& result : results) graph_.output(graph_.cast(term(result), result.dtype()));
  binding_.extend(graph_);
  return std::move(graph_);
}

Term Trace::term(const Tensor& tensor) const {
  if (tensor.trace_ != serial_) throw TypeError("a traced array is used outside the call that made it");
  return graph_.nodes()[tensor.node_].result;
}

Tensor Trace::tensor(Term term, DType dtype, bool is_weak) {
  binding_.extend(graph_);
  return {serial_, term.node, dtype, is_weak};
}

Tensor Trace::result(Term term, DType dtype, bool is_weak) {
  if (++operations_ > kMaxOperations) {
    fail<ValueError>("the function has more than {} operations; fuse it in parts", kMaxOperations);
  }
  return tensor(term, dtype, is_weak);
}

Term Trace::known_integer(const Tensor& tensor, std::string_view what) {
  if (!tensor.is_known()) fail<TypeError>("{} depends on the elements of an array, so it cannot be traced", what);
  if (!is_integer(tensor.dtype())) fail<TypeError>("{} is {}; expected an integer", what, name_of(tensor.dtype()));
  return graph_.map({term(tensor)}, [](const Values& v) {
    const Value bounded = v[0].dtype == DType::UInt64 ? at_most(v[0], 0x1p62) : v[0];
    return cast(bounded, DType::Int64);
  });
}

Number Trace::value(Term known) {
  if (!graph_[known].is_known) throw TypeError("the value of an array's elements is not known while it is traced");
  binding_.extend(graph_);
  const Number number = binding_[known].value;
  if (graph_[known].as<ConstantNode>() == nullptr) graph_.guard(known, number);
  return number;
}

Tensor Tensor::constant(const Scalar& number, bool is_bool) {
  Trace& trace = Trace::current();
  const Number value = is_bool ? number_of(number).cast(DType::Bool) : number_of(number);
  return trace.tensor(trace.graph().constant(value), value.dtype, true);
}

int64_t Tensor::rank() const { return Trace::current().term(*this).rank; }

Tensor Tensor::extent(int64_t axis) const {
  Trace& trace = Trace::current();
  return trace.tensor(trace.graph().extent(trace.term(*this), normalize_axis(axis, rank())), DType::Int64, true);
}

bool Tensor::is_known() const {
  Trace& trace = Trace::current();
  return trace.graph()[trace.term(*this)].is_known;
}

Scalar Tensor::value() const {
  Trace& trace = Trace::current();
  const Number number = trace.value(trace.term(*this));
  if (is_float(number.dtype)) return number.as_double();
  if (is_signed(number.dtype)) return number.as_signed();
  return number.bits;
}

}  // namespace tilefold
