#pragma once

#include <functional>
#include "engine/formula.h"
#include "graph/binding.h"
#include "numpy_api.h"

namespace tilefold::python {

/// Adds the functions that run and plan traced formulas.
void bind_fused(nb::module_& module);

/// For the values that the formula was traced on, and those that it captured.
Binding binding_for(const TracedFormula& formula, const nb::tuple& values);

void visit_arguments(const nb::tuple& values, const std::function<void(const CallArguments&)>& visit);

/// Gives what `use` gives for the arrays, specs and numbers among the values. They are good only during that call.
template <class Use>
auto with_arguments(const nb::tuple& values, const Use& use) {
  if constexpr (std::is_void_v<std::invoke_result_t<Use, const CallArguments&>>) {
    visit_arguments(values, use);
  } else {
    std::invoke_result_t<Use, const CallArguments&> result;
    visit_arguments(values, [&](const CallArguments& arguments) { result = use(arguments); });
    return result;
  }
}

}  // namespace tilefold::python
