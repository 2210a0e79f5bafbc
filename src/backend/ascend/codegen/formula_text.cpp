#include "backend/ascend/codegen/formula_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "scalar/builder.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

/// A longer expression gets a line and a name of its own.
constexpr size_t kMaxExpression = 70;
/// One that is used twice is written twice, up to this length.
constexpr size_t kMaxRepeated = 12;

struct Expression {
  std::string text;
  int precedence = kAtom;

  static constexpr int kAtom = 9;
};

/// The operator and its precedence, if the operation is written between its operands.
std::optional<std::pair<std::string_view, int>> infix_of(Op op) {
  switch (op) {
    case Op::Mul: return {{"*", 4}};
    case Op::Div: return {{"/", 4}};
    case Op::Add: return {{"+", 3}};
    case Op::Sub: return {{"-", 3}};
    case Op::Eq: return {{"==", 2}};
    case Op::Ne: return {{"!=", 2}};
    case Op::Lt: return {{"<", 2}};
    case Op::Le: return {{"<=", 2}};
    case Op::And: return {{"&", 1}};
    case Op::Or: return {{"|", 0}};
    default: return std::nullopt;
  }
}

std::string within(const Expression& x, int precedence) {
  return x.precedence < precedence ? '(' + x.text + ')' : x.text;
}

Expression expression_of(Op op, const std::vector<Expression>& x) {
  if (op == Op::Cast) return x[0];
  if (op == Op::Neg) return {'-' + within(x[0], Expression::kAtom), 5};
  if (const auto infix = infix_of(op)) {
    const auto [symbol, precedence] = *infix;
    return {fmt::format("{} {} {}", within(x[0], precedence), symbol, within(x[1], precedence + 1)), precedence};
  }
  std::string_view name = op == Op::Select ? "where" : info_of(op).name;
  if (op == Op::ExpNonpositive) name = "exp";
  return {fmt::format("{}({})", name, comma_separated(x, [](const Expression& operand) { return operand.text; }))};
}

std::string number_text(Number number) {
  return number.dtype == DType::Float32 ? fmt::to_string(static_cast<float>(number.as_double())) : number.to_string();
}

}  // namespace

std::vector<std::string> formula_lines(const StepFormula& formula) {
  const Function& function = formula.function;
  const std::vector<int> uses = use_counts(function);
  std::vector<std::string> lines;
  std::vector<Expression> values;
  std::vector<bool> is_written(function.results.size());
  std::set<std::string> taken;
  for (const Place& place : concat(formula.params, formula.results)) taken.insert(place.name);
  for (const Instruction& instruction : function.instructions) {
    const auto at = static_cast<int>(values.size());
    std::vector<Expression> x;
    for (const int operand : instruction.operands()) x.push_back(values[operand]);
    if (x.empty()) {
      const bool is_param = instruction.op == Op::Param;
      values.push_back({is_param ? formula.params[instruction.immediate].name
                                 : number_text({instruction.dtype, instruction.immediate})});
      continue;
    }
    Expression& value = values.emplace_back(expression_of(instruction.op, x));
    if (value.text.size() <= (uses[at] > 1 ? kMaxRepeated : kMaxExpression)) continue;
    const size_t result = std::ranges::find(function.results, at) - function.results.begin();
    const bool is_stored = result < is_written.size() && formula.reducers[result].empty();
    std::string name = is_stored ? formula.results[result].name : noun_for(instruction.op);
    if (!is_stored) name = unused_name(name, taken);
    if (is_stored) is_written[result] = true;
    lines.push_back(fmt::format("{} = {}", name, std::exchange(value, {name}).text));
  }
  for (size_t i = 0; i < is_written.size(); ++i) {
    std::string text = values[function.results[i]].text;
    if (!formula.reducers[i].empty()) text = fmt::format("{}({})", formula.reducers[i], text);
    if (!is_written[i]) lines.push_back(fmt::format("{} = {}", formula.results[i].name, text));
  }
  return lines;
}

std::string comment_for(const VectorCall& call, std::string_view marker) {
  constexpr size_t kMaxLines = 12;
  const std::vector<std::string> lines = formula_lines(*call.formula);
  std::string comment = call.part == 0 ? "" : fmt::format("{} Part {} of:\n", marker, call.part);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i + kMaxLines >= lines.size()) comment += fmt::format("{} {}\n", marker, lines[i]);
    if (i + kMaxLines + 1 == lines.size()) comment += fmt::format("{} ...\n", marker);
  }
  return comment;
}

}  // namespace tilefold::ascend
