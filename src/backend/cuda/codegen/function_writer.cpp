#include "backend/cuda/codegen/function_writer.h"

#include "scalar/builder.h"
#include "scalar/maths.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

std::string listed(const FunctionWriter::Texts& texts) { return comma_separated(texts, std::identity()); }

// These name functions of device/cuda/kit/statistics.h.
std::string_view in_a_sweep(const Instruction& x) {
  return x.op == Op::ExpNonpositive && x.dtype == DType::Float32 ? "exp_by_hardware" : "";
}

std::string_view in_a_fold(const Instruction& x) {
  for (const auto& [op, name] : {std::pair(Op::Max, "larger"),
                                 {Op::Min, "smaller"},
                                 {Op::MaxNum, "larger_number"},
                                 {Op::MinNum, "smaller_number"}}) {
    if (x.op == op && x.dtype == DType::Float32) return name;
  }
  return in_a_sweep(x);
}

/// Op::ExpNonpositive serves softmax and its relatives, but under a logarithm it is part of an element-wise function
/// such as `logaddexp`, which keeps the CPU's bits.
Function with_exact_element_wise_functions(const Function& function) {
  return rewritten(function, [&](size_t at, const Values& values) -> std::optional<Value> {
    const Instruction& outer = function.instructions[at];
    const Instruction& inner = function.instructions[outer.slots[0]];
    if (outer.op != Op::Log1p || inner.op != Op::ExpNonpositive) return std::nullopt;
    return apply(Op::Log1p, {apply(Op::Exp, {values[inner.slots[0]]})});
  });
}

}  // namespace

FunctionWriter::Texts FunctionWriter::fields_of(std::string_view tuple, size_t count) {
  Texts fields;
  while (fields.size() < count) fields.push_back(fmt::format("{}.f{}", tuple, fields.size()));
  return fields;
}

void FunctionWriter::tuple(std::string_view name, const std::vector<DType>& dtypes) {
  std::string fields;
  for (size_t i = 0; i < dtypes.size(); ++i) fields += fmt::format(" {} f{};", c_type(dtypes[i], Dialect::Cuda), i);
  out.line("struct {} {{{} }};", name, fields);
}

void FunctionWriter::member(std::string_view signature, const Function& function, const Texts& arguments) {
  write(signature, with_exact_element_wise_functions(function), arguments, in_a_sweep);
}

void FunctionWriter::fold_step(std::string_view signature, const Function& function, const Texts& arguments) {
  write(signature, function, arguments, in_a_fold);
}

void FunctionWriter::write(std::string_view signature, const Function& function, const Texts& arguments,
                           Substitute substitute) {
  define_maths_of(function);
  out.block(fmt::format("static TILEFOLD_INLINE {}", signature),
            [&] { out.line("return {{{}}};", listed(print_c(function, arguments, out, Dialect::Cuda, substitute))); });
}

void FunctionWriter::member(std::string_view signature, std::string_view expression) {
  out.block(fmt::format("static TILEFOLD_INLINE {}", signature), [&] { out.line("return {};", expression); });
}

void FunctionWriter::monoid(const Monoid& monoid, bool is_of_a_fold) {
  const size_t size = monoid.identity.size();
  tuple("State", monoid.dtypes());
  member("State identity()",
         '{' + comma_separated(monoid.identity, [](Number x) { return c_literal(x, Dialect::Cuda); }) + '}');
  write("State combine(const State& a, const State& b)", monoid.combine,
        concat(fields_of("a", size), fields_of("b", size)), is_of_a_fold ? in_a_fold : in_a_sweep);
}

void FunctionWriter::define_maths_of(const Function& function) {
  for (const Instruction& instruction : function.instructions) {
    if (!is_maths(instruction.op) || !in_a_sweep(instruction).empty()) continue;
    const std::string name = maths_name(instruction.op, instruction.dtype);
    if (!defined_.insert(name).second) continue;
    const auto& [usual, rare] = expansion_of(instruction.op, instruction.dtype);
    const std::string_view type = c_type(instruction.dtype);
    const Texts arguments = slice(Texts{"x", "y"}, 0, std::ssize(usual.params));
    const std::string params = comma_separated(arguments, [&](const auto& x) { return fmt::format("{} {}", type, x); });
    define_maths_of(usual);
    if (rare) {
      define_maths_of(*rare);
      maths_.block(fmt::format("static __device__ __noinline__ {} rare_{}({})", type, name, params), [&, &rare = rare] {
        maths_.line("return {};", print_c(*rare, arguments, maths_, Dialect::Cuda)[0]);
      });
    }
    maths_.block(fmt::format("static TILEFOLD_INLINE {} {}({})", type, name, params), [&, &usual = usual] {
      const Texts results = print_c(usual, arguments, maths_, Dialect::Cuda);
      if (results.size() > 1) maths_.line("if ({}) return rare_{}({});", results[1], name, listed(arguments));
      maths_.line("return {};", results[0]);
    });
    maths_.lines("\n");
  }
}

}  // namespace tilefold::cuda
