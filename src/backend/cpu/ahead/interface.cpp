#include "backend/cpu/ahead/interface.h"

#include <fmt/format.h>

#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/text.h"

namespace tilefold::cpu {
namespace {

/// C has no halves, so they are passed as their bits.
std::string element_type(DType dtype) {
  if (is_half(dtype)) return "uint16_t";
  return std::string(c_type(dtype));
}

}  // namespace

CInterface::CInterface(std::string name, const Example& example, const ArgumentNames& names, const EmitArgs& args)
    : name_(std::move(name)), signature_{.numbers = example.binding.scalars()} {
  // The suffixes keep a parameter from being a keyword.
  Namer namer;
  for (size_t i = 0; const Spec& input : example.binding.inputs()) {
    add_array(namer.take(names.arrays, i, "x", i == 0),
              signature_.inputs.emplace_back(Signature::Array{input.dtype, input.rank()}), false);
    ++i;
  }
  const Terms& results = example.graph->outputs();
  for (size_t i = 0; i < results.size(); ++i)
    add_array(namer.take(args.result_names, i, "y", results.size() == 1), {results[i].dtype, results[i].rank}, true);
  for (int64_t i = 0; i < std::ssize(signature_.numbers); ++i) {
    if (names.is_fixed(i, *example.graph)) continue;
    const DType dtype = passed_dtype(signature_.numbers[i].dtype);
    parameters_.push_back({Parameter::Kind::Number, std::ssize(signature_.open_numbers),
                           fmt::format("{} {}_value", c_type(dtype), namer.take(names.numbers, i, "number")),
                           is_float(dtype) ? "double" : "i64"});
    signature_.open_numbers.push_back(i);
  }
}

void CInterface::add_array(const std::string& name, Signature::Array array, bool is_result) {
  summary_ += fmt::format("/// {}{}: {}, with {}\n", is_result ? "the result " : "", name, name_of(array.dtype),
                          counted(array.rank, "dimension"));
  parameters_.push_back({Parameter::Kind::Data, array_count_,
                         fmt::format("{}{}* {}_data", is_result ? "" : "const ", element_type(array.dtype), name)});
  if (array.rank > 0)
    parameters_.push_back(
        {Parameter::Kind::Shape, array_count_, fmt::format("const int64_t {}_shape[{}]", name, array.rank)});
  ++array_count_;
}

std::vector<CInterface::Parameter> CInterface::parameters(bool has_data) const {
  std::vector<Parameter> own = parameters_;
  if (has_data) return own;
  std::erase_if(own, [](const Parameter& each) { return each.kind == Parameter::Kind::Data; });
  for (Parameter& each : own) {
    if (each.kind == Parameter::Kind::Shape && each.place >= std::ssize(signature_.inputs))
      each.declaration.erase(0, each.declaration.find(' ') + 1);
  }
  return own;
}

std::string CInterface::declarations() const {
  const auto list = [&](bool has_data) {
    const std::string text = comma_separated(parameters(has_data), std::mem_fn(&Parameter::declaration));
    return text.empty() ? "void" : text;
  };
  return fmt::format(
      "{0}const char* run_{1}({2});\n\n/// Fills in the shapes of the results.\nconst char* shapes_of_{1}({3});\n\n",
      summary_, name_, list(true), list(false));
}

std::string CInterface::definition(bool has_data, std::string_view formula) const {
  const std::vector<Parameter> own = parameters(has_data);
  const auto value = [&](const Parameter& each) {
    return fmt::format("{} %given{}", each.llvm_type, &each - own.data());
  };
  TextWriter out;
  out.block(
      fmt::format("define ptr @{}_{}({})", has_data ? "run" : "shapes_of", name_, comma_separated(own, value)), [&] {
        const int64_t length = std::max(array_count_, std::ssize(signature_.open_numbers));
        for (int list = 0; list < 3; ++list) out.line("%list{} = alloca i64, i64 {}", list, length);
        for (size_t i = 0; i < own.size(); ++i) {
          out.line("%place{} = getelementptr i64, ptr %list{}, i64 {}", i, static_cast<int>(own[i].kind), own[i].place);
          out.line("store {}, ptr %place{}", value(own[i]), i);
        }
        out.line("%error = call ptr @{}(ptr {}, {}ptr %list1, ptr %list2)",
                 has_data ? "tilefold_run" : "tilefold_find_shapes", formula, has_data ? "ptr %list0, " : "");
        out.line("ret ptr %error");
      });
  return out.text();
}

std::string CInterface::definitions(std::string_view formula) const {
  return definition(true, formula) + definition(false, formula);
}

}  // namespace tilefold::cpu
