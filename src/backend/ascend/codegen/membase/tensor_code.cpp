#include "backend/ascend/codegen/membase/tensor_code.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/source/source_text.h"
#include "scalar/evaluate.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

/// No call computes on unsigned words, so all words of integers are int32. Bits and dense integers are unsigned.
std::string_view element_type(DType dtype) {
  if (is_float(dtype)) return device_type(dtype);
  return device_type(bytes_of(dtype) < kWordBytes ? integer_dtype(false, bytes_of(dtype)) : DType::Int32);
}

std::string scalar_of(TensorOperand x) {
  if (!is_float(x.place.dtype)) x.place.dtype = DType::Int32;
  if (!x.constant) return scalar_text(x.place);
  return c_literal(
      {x.place.dtype, x.constant->dtype == DType::Bool ? x.constant->bits * UINT32_MAX : x.constant->bits});
}

/// The kit's type for a call on two tensors.
std::string_view kit_operation(Op op) {
  static const std::map<Op, std::string_view> kNames = {{Op::Add, "kit::Plus"},   {Op::Sub, "kit::Minus"},
                                                        {Op::Mul, "kit::Times"},  {Op::Div, "kit::Over"},
                                                        {Op::Max, "kit::Larger"}, {Op::Min, "kit::Smaller"}};
  return kNames.at(op);
}

std::string_view rounding_of(const TensorCall& call) {
  if (call.op == Op::Floor) return "FLOOR";
  if (call.op == Op::Ceil) return "CEIL";
  if (call.op == Op::Trunc || is_integer(call.results[0].dtype)) return "TRUNC";
  return is_half(call.operands[0].place.dtype) ? "NONE" : "RINT";
}

bool is_same_plane(const Place& a, const Place& b) { return a.area == b.area && a.plane == b.plane; }

}  // namespace

void TensorCode::write(const TensorCall& call, const std::string& count) {
  switch (call.kind) {
    case TensorCall::Kind::Apply: return write_apply(call, count);
    case TensorCall::Kind::Move: return write_move(call.results[0], call.operands[0], count);
    case TensorCall::Kind::Load: return write_load(call, count);
    case TensorCall::Kind::Store: return write_store(call, count);
    case TensorCall::Kind::Fold: fail<InternalError>("a fold needs its monoid");
  }
}

void TensorCode::write_apply(const TensorCall& call, const std::string& count) {
  const Place& result = call.results[0];
  const std::vector<TensorOperand>& x = call.operands;
  const std::string name = camel_case(info_of(call.op).name);
  switch (call.op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Max:
    case Op::Min: return write_arithmetic(call, count);
    case Op::Abs:
    case Op::Sqrt:
    case Op::Exp: return issue(name, result, x, count);
    case Op::Log: return issue("Ln", result, x, count);
    case Op::Fma: return write_multiply_add(call, count);
    case Op::Cast:
    case Op::Floor:
    case Op::Ceil:
    case Op::Trunc:
    case Op::Round: return issue("Cast", result, x, fmt::format("RoundMode::CAST_{}, {}", rounding_of(call), count));
    case Op::And:
    case Op::Or:
    case Op::Not:
      return issue(name, result, x, result.dtype == DType::Bool ? "kit::MaskHalves(" + count + ')' : "2 * " + count,
                   "uint16_t");
    case Op::ShiftLeft:
    case Op::ShiftRight:
      return issue(call.op == Op::ShiftLeft ? "ShiftLeft" : "ShiftRight", result, {x[0]},
                   fmt::format("{}{{{}}}, {}", device_type(result.dtype), x[1].constant.value_or(Number()).bits, count),
                   device_type(result.dtype));
    case Op::Eq:
    case Op::Ne:
    case Op::Lt:
    case Op::Le: return write_comparison(call, count);
    case Op::Select:
      return issue("Select", result, x,
                   fmt::format("SELMODE::VSEL_TENSOR_{}_MODE, {}", x[2].is_scalar() ? "SCALAR" : "TENSOR", count),
                   "float");
    default: fail<InternalError>("{} is no operation on tensors", name);
  }
}

void TensorCode::write_arithmetic(const TensorCall& call, const std::string& count) {
  const Place& result = call.results[0];
  const TensorOperand& a = call.operands[0];
  const TensorOperand& b = call.operands[1];
  const std::string name = camel_case(info_of(call.op).name);
  if (b.is_scalar() && call.op != Op::Sub) return issue(name + 's', result, call.operands, count);
  if (b.constant) return issue("Adds", result, {a, {b.place, evaluate({Op::Neg, result.dtype}, {*b.constant})}}, count);
  if (b.is_scalar()) return issue("Adds", result, {a}, fmt::format("-{}, {}", scalar_of(b), count));
  if (level_of(b.place.area) != call.level) return write_broadcast(kit_operation(call.op), result, a.place, b.place);
  if (level_of(a.place.area) == call.level) return issue(name, result, call.operands, count);
  write_broadcast(fmt::format("kit::Flipped<{}>", kit_operation(call.op)), result, b.place, a.place);
}

/// It reads whole repeats, and so perhaps planes that other calls write. Those lanes are of no use to anyone.
void TensorCode::write_comparison(const TensorCall& call, const std::string& count) {
  std::vector<TensorOperand> x = call.operands;
  std::string mode = upper_case(info_of(call.op).name);
  if (x[0].is_scalar()) {
    std::swap(x[0], x[1]);
    std::ranges::replace(mode, 'L', 'G');
  }
  issue(x[1].is_scalar() ? "Compares" : "Compare", call.results[0], x,
        fmt::format("CMPMODE::{}, kit::InRepeats({})", mode, count));
}

/// Both calls overwrite an operand.
void TensorCode::write_multiply_add(const TensorCall& call, const std::string& count) {
  const Place& result = call.results[0];
  const std::vector<TensorOperand>& x = call.operands;
  if (!is_same_plane(result, x[2].place)) {
    if (is_same_plane(result, x[0].place)) return issue("FusedMulAdd", result, {x[1], x[2]}, count);
    if (is_same_plane(result, x[1].place)) return issue("FusedMulAdd", result, {x[0], x[2]}, count);
    write_move(result, x[2], count);
  }
  issue("MulAddDst", result, {x[0], x[1]}, count);
}

void TensorCode::write_move(const Place& to, const TensorOperand& from, const std::string& count) {
  if (from.is_scalar()) return issue("Duplicate", to, {from}, count, to.dtype == DType::Bool ? "int32_t" : "");
  if (level_of(from.place.area) != level_of(to.area)) return write_broadcast("kit::Second", to, to, from.place);
  issue("Adds", to, {from}, "int32_t{0}, " + count, "int32_t");
}

void TensorCode::write_load(const TensorCall& call, const std::string& count) {
  const Place& dense = call.operands[0].place;
  if (is_half(dense.dtype)) return issue("Cast", call.results[0], call.operands, "RoundMode::CAST_NONE, " + count);
  const std::string source = tensor(dense);
  const std::string planes = fmt::format("{}, {}", tensor(call.results[0], "int32_t"), source);
  if (bytes_of(dense.dtype) > kWordBytes)
    return write_fenced(fmt::format("kit::TakeEveryOther({}, /*takesOdd=*/{}, {});", planes, call.part == 1, count));
  write_fenced(fmt::format("kit::Widen({}, {}{});", planes, call.spare_planes > 0 ? spare(call) + ", " : "", count));
}

void TensorCode::write_store(const TensorCall& call, const std::string& count) {
  const Place& dense = call.results[0];
  if (is_half(dense.dtype)) return issue("Cast", dense, call.operands, "RoundMode::CAST_RINT, " + count);
  const std::string words =
      comma_separated(call.operands, [&](const TensorOperand& x) { return tensor(x.place, "int32_t"); });
  write_fenced(fmt::format("kit::{}({}, {}, {}, {});", call.operands.size() == 2 ? "JoinWords" : "Narrow",
                           tensor(dense), words, spare(call), count));
}

void TensorCode::write_broadcast(std::string_view operation, const Place& result, const Place& elements,
                                 const Place& values) {
  const std::string operands =
      comma_separated(std::array{result, elements, values}, [&](const Place& x) { return tensor(x); });
  write_fenced(fmt::format("kit::With{}<{}>(shell, {});", level_of(values.area) == Level::Shared ? "Shared" : "Outputs",
                           operation, operands));
}

void TensorCode::write_plain_fold(const TensorCall& call, const LegalizedMonoid& monoid, const std::string& count) {
  const TensorOperand& values = call.operands[0];
  if (values.is_scalar())
    return issue("Duplicate", call.results[0], {},
                 fmt::format("{} * kit::LengthOf(shell.tile), {}", scalar_of(values), count));
  const std::string source = tensor(values.place);
  write_fenced(fmt::format("kit::FoldFloats<{}>(shell.tile, {}, {}, {}, /*identity=*/{:#x}U);",
                           kit_operation(monoid.plain_op.value_or(Op::Add)), tensor(call.results[0]), source,
                           spare(call), monoid.identity[0].bits));
}

void TensorCode::write_merger(const TensorCall& call, const std::string& monoid, const std::string& count) {
  Places states;
  for (const TensorOperand& x : call.operands) {
    states.push_back({call.spare.area, call.spare.plane + kWordBytes * std::ssize(states), x.place.dtype, "state"});
    write_move(states.back(), x, "shell.tile.Elements()");
  }
  write_fenced(fmt::format("kit::Merger<{}, StageData>(shell.tile, {}).Run();", monoid, spare(call)));
  for (size_t i = 0; i < states.size(); ++i)
    issue("Adds", call.results[i], {{states[i]}}, "int32_t{0}, " + count, "int32_t");
}

void TensorCode::write_check(const Place& flags, const TensorCall& call) {
  write_fenced(fmt::format("if (!kit::AreAllSet(shell, {}, {})) return false;", tensor(flags), spare(call)));
}

void TensorCode::write_fenced(const std::string& statement) {
  barrier();
  out_.lines(statement);
}

void TensorCode::barrier() {
  if (!written_.empty()) out_.lines("AscendC::PipeBarrier<PIPE_V>();");
  read_.clear();
  written_.clear();
}

void TensorCode::issue(std::string_view name, const Place& result, const std::vector<TensorOperand>& operands,
                       const std::string& rest, std::string_view view) {
  std::string sources;
  std::set<Plane> read;
  for (const TensorOperand& x : operands) {
    // Select's mask keeps its own type.
    const bool is_mask = x.place.dtype == DType::Bool && result.dtype != DType::Bool;
    sources += (x.is_scalar() ? scalar_of(x) : tensor(x.place, is_mask ? "" : view)) + ", ";
    if (!x.is_scalar()) read.insert(plane_of(x.place));
  }
  const std::string target = tensor(result, view);
  const auto is_written = [&](const Plane& plane) { return written_.contains(plane); };
  if (is_written(plane_of(result)) || read_.contains(plane_of(result)) || std::ranges::any_of(read, is_written))
    barrier();
  out_.line("AscendC::{}({}, {}{});", name, target, sources, rest);
  read_.merge(read);
  written_.insert(plane_of(result));
}

std::string TensorCode::tensor(const Place& place, std::string_view view) {
  const std::string_view type = element_type(place.dtype);
  const std::string expression = fmt::format("{}.Tensor<{}>({})", planes_of_(place.area), type, place.plane);
  const auto [entry, is_new] = names_.try_emplace({expression, place.name});
  if (is_new) {
    entry->second = unused_name(place.name + "Local", taken_);
    out_.line("const auto {} = {};", entry->second, expression);
  }
  return view.empty() || view == type ? entry->second : fmt::format("As<{}>({})", view, entry->second);
}

std::string TensorCode::spare(const TensorCall& call) const {
  return fmt::format("{}.After({})", planes_of_(call.spare.area), call.spare.plane / kWordBytes);
}

TensorCode::Plane TensorCode::plane_of(const Place& place) const {
  return {shares_planes_ && place.area != Area::Work ? Area::Out : place.area, place.plane};
}

}  // namespace tilefold::ascend
