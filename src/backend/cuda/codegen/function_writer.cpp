#include "backend/cuda/codegen/function_writer.h"

#include "backend/source/c_printer.h"
#include "scalar/maths.h"
#include "support/sequence.h"

namespace tilefold::cuda {
namespace {

std::string listed(const FunctionWriter::Texts& texts) { return comma_separated(texts, std::identity()); }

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
  define_maths_of(function);
  out.block(fmt::format("static TILEFOLD_INLINE {}", signature),
            [&] { out.line("return {{{}}};", listed(print_c(function, arguments, out, Dialect::Cuda))); });
}

void FunctionWriter::member(std::string_view signature, std::string_view expression) {
  out.block(fmt::format("static TILEFOLD_INLINE {}", signature), [&] { out.line("return {};", expression); });
}

void FunctionWriter::monoid(const Monoid& monoid) {
  const size_t size = monoid.identity.size();
  tuple("State", monoid.dtypes());
  member("State identity()",
         '{' + comma_separated(monoid.identity, [](Number x) { return c_literal(x, Dialect::Cuda); }) + '}');
  member("State combine(const State& a, const State& b)", monoid.combine,
         concat(fields_of("a", size), fields_of("b", size)));
}

void FunctionWriter::define_maths_of(const Function& function) {
  for (const Instruction& instruction : function.instructions) {
    if (!is_maths(instruction.op)) continue;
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
