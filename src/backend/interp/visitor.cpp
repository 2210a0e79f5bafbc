#include "backend/interp/visitor.h"

#include "runtime/caller.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold::interp {

Point Point::moved(const Axis& axis, int64_t steps) const {
  Point next = *this;
  for (size_t i = 0; i < addresses.size(); ++i) next.addresses[i] += steps * axis.stride_bytes[i];
  next.position += steps * axis.position_stride;
  return next;
}

Point point_of_slot(Point point, const std::vector<Axis>& axes, int64_t pitch, int64_t slot) {
  for (int64_t axis = floor_align(std::ssize(axes) - 1, pitch); axis >= 0; axis -= pitch) {
    point = point.moved(axes[axis], slot % axes[axis].extent);
    slot /= axes[axis].extent;
  }
  return point;
}

Numbers combine(const Monoid& monoid, const Numbers& a, const Numbers& b) {
  return evaluate(monoid.combine, concat(a, b));
}

Numbers picked(const Numbers& values, const std::vector<int64_t>& places) {
  Numbers some;
  for (const int64_t place : places) some.push_back(values[place]);
  return some;
}

Point Visitor::origin() const {
  Point point;
  for (const Operand& operand : stage_.operands) point.addresses.push_back(frame_.address_of(operand));
  return point;
}

Number Visitor::load(const Source& source, DType dtype, const Point& point, const Numbers& states) const {
  switch (source.kind) {
    case Source::Kind::Operand: {
      const Operand& operand = stage_.operands[source.index];
      if (operand.is_index()) return Number::from_signed(dtype, point.addresses[source.index]);
      return Number::load(dtype, point.memory(source.index), operand.byte_swapped);
    }
    case Source::Kind::State: return states[source.index];
    case Source::Kind::Scalar: return {dtype, frame_.scalars[source.index]};
  }
  unreachable();
}

Numbers Visitor::values_at(const Sweep& sweep, const Point& point, const Numbers& states) const {
  poll_caller();
  Numbers arguments;
  for (const Source& source : sweep.sources)
    arguments.push_back(load(source, sweep.body.params[arguments.size()], point, states));
  return evaluate(sweep.body, arguments);
}

Number Visitor::element_at(const Point& point, int64_t result) const {
  return values_at(stage_.elements.with_results({result}), point, {})[0];
}

uint64_t Visitor::store(const Point& point, const Numbers& states) const {
  const Sweep& sweep = stage_.outputs;
  const Numbers values = values_at(sweep, point, states);
  for (const Store& store : sweep.stores) {
    if (frame_.mode == RunMode::DryRun) break;
    values[store.value].store(point.memory(store.operand), stage_.operands[store.operand].byte_swapped);
  }
  uint64_t failed = 0;
  for (size_t i = 0; i < sweep.checks.size(); ++i) {
    if (values[sweep.checks[i].value].bits == 0) failed |= uint64_t{1} << i;
  }
  return failed;
}

}  // namespace tilefold::interp
