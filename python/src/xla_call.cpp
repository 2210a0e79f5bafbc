#include "xla_call.h"

#include <nanobind/stl/string.h>

#include <map>
#include <mutex>
#include <sstream>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include "engine/batched_call.h"
#include "engine/error_context.h"
#include "fused.h"
#include "gradients.h"
#include "ops/elementwise.h"
#include "runtime/process_lock.h"
#include "support/fail.h"
#include "transforms/rewrite.h"
#include "xla_abi.h"

namespace tilefold::python {
namespace {

/// A compiled program may run at any later time, so a formula stays here for good.
struct XlaFormulas {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const TracedFormula>, std::less<>> by_name;
};

/// The formula as JAX can call it, and which arrays that takes. XLA would fill a buffer for an array whose shape alone
/// matters, and by default it has no 64-bit dtypes.
std::pair<TracedFormula, std::vector<bool>> formula_for_xla(const TracedFormula& formula, const nb::tuple& values,
                                                            bool has_64_bits) {
  const auto outer = [&](DType dtype) {
    if (has_64_bits || bytes_of(dtype) < 8) return dtype;
    return is_float(dtype) ? DType::Float32 : integer_dtype(is_signed(dtype), 4);
  };
  const auto as = [](const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : astype(x, dtype); };
  const std::vector<bool> is_read = inputs_read_by(*formula.graph());
  const Binding example = binding_for(formula, values);
  Trace trace(formula.name(), Trace::Purpose::Rewrite);
  Tensors arrays;
  Tensors numbers;
  for (const Spec& array : example.inputs()) {
    arrays.push_back(is_read[arrays.size()]
                         ? as(trace.input("an argument", Spec(outer(array.dtype), array.shape)), array.dtype)
                         : broadcast_to(astype(0, array.dtype), {array.shape.begin(), array.shape.end()}));
  }
  for (const Number& number : example.scalars()) numbers.push_back(trace.scalar(number));
  Tensors results = inlined(*formula.recording(), arrays, numbers, trace.log());
  for (Tensor& result : results) result = as(result, outer(result.dtype()));
  return {TracedFormula(std::move(trace).finish(results)), is_read};
}

/// The call's one attribute: the formula's hash, and then the dtype and the bits of each number. It is the same in
/// every process, as JAX's cache of programs needs.
std::string xla_attribute(const TracedFormula& formula, const nb::tuple& numbers) {
  std::string attribute = fingerprint(formula.identity());
  auto& known = process_wide<XlaFormulas>();
  {
    const std::scoped_lock guard(known.mutex);
    known.by_name.try_emplace(attribute, std::make_shared<const TracedFormula>(formula));
  }
  with_arguments(numbers, [&](const CallArguments& arguments) {
    for (const Number& number : arguments.scalars)
      attribute += fmt::format(" {} {}", static_cast<int>(number.dtype), number.bits);
  });
  return attribute;
}

std::shared_ptr<const TracedFormula> xla_formula(const std::string& name) {
  auto& known = process_wide<XlaFormulas>();
  const std::scoped_lock guard(known.mutex);
  const auto found = known.by_name.find(name);
  if (found == known.by_name.end()) throw ValueError("this program was traced in another process; trace it again");
  return found->second;
}

void run_for_xla(const xla::CallFrame& frame, const Device& device) {
  std::istringstream attribute(std::string(frame.attributes.values[0]->data, frame.attributes.values[0]->length));
  std::string name;
  attribute >> name;
  const std::shared_ptr<const TracedFormula> formula = xla_formula(name);
  CallArguments arguments;
  for (uint64_t dtype = 0, bits = 0; attribute >> dtype >> bits;)
    arguments.scalars.push_back({static_cast<DType>(dtype), bits});
  const auto view_of_buffer = [&](const xla::Buffer& buffer, DType dtype) {
    return MutableView(buffer.data, Spec(dtype, std::span(buffer.shape, buffer.rank)), device);
  };
  const Graph& graph = *formula->graph();
  std::vector<View> arrays;
  std::vector<MutableView> outs;
  for (const Node& node : graph.nodes()) {
    if (node.as<InputNode>() != nullptr)
      arrays.emplace_back(view_of_buffer(*frame.arguments.items[arrays.size()], node.result.dtype));
  }
  for (const Term& result : graph.outputs())
    outs.push_back(view_of_buffer(*frame.results.items[outs.size()], result.dtype));
  for (const View& array : arrays) arguments.arrays.push_back(&array);
  for (const MutableView& out : outs) arguments.outs.push_back(&out);
  try {
    // `vmap` has put its dimensions in front.
    run_batched(*formula, arguments, outs[0].rank() - graph.outputs()[0].rank, std::make_shared<int>());
  } catch (const Error&) {
    rethrow_naming(formula->name());
  }
}

template <bool IsOnGpu>
void* handle_xla_call(xla::CallFrame* frame) noexcept try {
  if (xla::Extension* const first = frame->header.extensions;
      first != nullptr && first->type == xla::kMetadataExtension) {
    xla::Metadata& answer = *reinterpret_cast<xla::MetadataQuery*>(first)->answer;
    answer.version = {{sizeof(xla::Version)}, xla::kMajorVersion, xla::kMinorVersion};
    answer.traits = 0;
    return nullptr;
  }
  if constexpr (IsOnGpu) {
    xla::ContextQuery<void*> stream{{sizeof(stream)}, frame->context};
    xla::ContextQuery<int32_t> ordinal{{sizeof(ordinal)}, frame->context};
    if (void* const error = frame->api->get_stream(&stream)) return error;
    if (void* const error = frame->api->get_device_ordinal(&ordinal)) return error;
    run_for_xla(*frame, Device::cuda(ordinal.answer, stream.answer));
  } else {
    run_for_xla(*frame, Device());
  }
  return nullptr;
} catch (const std::exception& error) {
  xla::ErrorRequest request{{sizeof(request)}, error.what(), xla::kInvalidArgument};
  return frame->api->make_error(&request);
}

}  // namespace

void bind_xla_call(nb::module_& module) {
  module.def("formula_for_xla", formula_for_xla);
  module.def("xla_attribute", xla_attribute);
  module.def("xla_handler", [](bool is_on_gpu) {
    return nb::capsule(reinterpret_cast<void*>(is_on_gpu ? handle_xla_call<true> : handle_xla_call<false>));
  });
}

}  // namespace tilefold::python
