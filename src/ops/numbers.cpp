#include "ops/numbers.h"

#include <algorithm>

#include "ops/lowering.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

struct ConstantNumber {
  static constexpr std::string_view kName = "constant";
  static constexpr OperationKind kKind = OperationKind::Query;

  TensorType infer() const { return {.dtype = value.dtype, .is_weak = is_weak, .value = value, .is_constant = true}; }
  Term lower(Lowering& to) const { return to.graph().constant(value); }

  Number value;
  bool is_weak = false;
};

struct ExtentOf {
  static constexpr std::string_view kName = "extent";
  static constexpr OperationKind kKind = OperationKind::Query;

  TensorType infer() const { return {.dtype = DType::Int64, .is_weak = true, .value = number_of(shape_of(x)[axis])}; }
  Term lower(Lowering& to) const { return to.graph().extent(to[x], axis); }

  Tensor x;
  int64_t axis = 0;
};

struct Guard {
  static constexpr std::string_view kName = "guard";
  static constexpr OperationKind kKind = OperationKind::Query;

  static TensorTypes infer() { return {}; }
  Terms lower(Lowering& to) const {
    to.graph().guard(to[x], expected);
    return {};
  }

  Tensor x;
  Number expected;
};

struct GuardEqual {
  static constexpr std::string_view kName = "guard";
  static constexpr OperationKind kKind = OperationKind::Query;

  static TensorTypes infer() { return {}; }
  Terms lower(Lowering& to) const {
    to.graph().guard_equal(to[a], to[b]);
    return {};
  }

  Tensor a;
  Tensor b;
};

struct Require {
  static constexpr std::string_view kName = "require";
  static constexpr bool kHasNoGradient = true;

  static TensorTypes infer() { return {}; }
  Terms lower(Lowering& to) const {
    to.graph().require({to[holds], message, to[culprit]});
    return {};
  }

  Tensor holds;
  std::string message;
  std::optional<Tensor> culprit;
};

struct Precondition {
  static constexpr std::string_view kName = "precondition";
  static constexpr bool kHasNoGradient = true;

  static TensorTypes infer() { return {}; }
  Terms lower(Lowering& to) const { return Require{holds, message}.lower(to); }

  Tensor holds;
  std::string message;
};

}  // namespace

Tensor constant_tensor(Number value, bool is_weak, std::shared_ptr<TraceLog> trace) {
  return record(ConstantNumber{value, is_weak}, std::move(trace));
}

Number guarded_value(const Tensor& x) {
  const TensorType& type = type_of(x);
  if (!type.value) throw TypeError("the value of an array's elements is not known while it is traced");
  if (!type.is_constant) record_all(Guard{x, *type.value});
  return *type.value;
}

void guard_equal(const Tensor& a, const Tensor& b) { record_all(GuardEqual{a, b}); }

bool is_guard(const Operation& operation) { return operation.name() == Guard::kName; }

int64_t example_integer(const Tensor& x, std::string_view what) {
  const std::optional<Number>& value = type_of(x).value;
  if (!value) fail<TypeError>("{} depends on the elements of an array, so it cannot be traced", what);
  if (!is_integer(x.dtype())) fail<TypeError>("{} is {}; expected an integer", what, name_of(x.dtype()));
  if (value->dtype != DType::UInt64) return value->cast(DType::Int64).as_signed();
  return static_cast<int64_t>(std::min<uint64_t>(value->bits, Lowering::kLargestIndex));
}

void check_is_number(const std::optional<Tensor>& x, std::string_view name) {
  if (x && x->rank() != 0) fail<TypeError>("{} has {} dimensions; expected a number", name, x->rank());
}

void require(const Tensor& holds, std::string message, const Tensor& culprit) {
  record_all(Require{holds, std::move(message), culprit});
}

void require(const Tensor& holds, std::string message) {
  // A constant belongs to no trace, which would check it later.
  if (type_of(holds).is_constant && guarded_value(holds).bits == 0) throw ValueError(message);
  record_all(Require{holds, std::move(message)});
}

void expect(const Tensor& holds, std::string message) {
  if (holds.is_known()) return require(holds, std::move(message));
  record_all(Precondition{holds, std::move(message)});
}

bool is_precondition(const Operation& operation) { return operation.name() == Precondition::kName; }

Tensors extents_of(const Tensor& x) {
  Tensors extents;
  extents.reserve(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) extents.push_back(x.extent(axis));
  return extents;
}

Tensor element_count_of(const Tensor& x, AxisSet axes) {
  Tensor count = 1;
  for (const int64_t axis : list_of(axes)) count = count * x.extent(axis);
  return count;
}

Tensor Tensor::constant(const Scalar& number, bool is_bool) {
  return constant_tensor(is_bool ? number_of(number).cast(DType::Bool) : number_of(number), true);
}

Tensor Tensor::extent(int64_t axis) const { return record(ExtentOf{*this, normalize_axis(axis, rank())}); }

Scalar Tensor::value() const {
  const Number number = guarded_value(*this);
  if (is_float(number.dtype)) return number.as_double();
  if (is_signed(number.dtype)) return number.as_signed();
  return number.bits;
}

}  // namespace tilefold
