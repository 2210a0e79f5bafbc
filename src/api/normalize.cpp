// The normalisations on arrays: fused calls of those on tensors.

#include "tilefold/normalize.h"

#include "api/library_call.h"
#include "support/text.h"
#include "tilefold/fuse.h"

namespace tilefold {
namespace {

/// `form` has all that `body` depends on besides its name and the axes.
Array call(std::string_view name, const Axes& axes, std::string_view form, const DynamicFused::Body& body,
           const std::vector<Argument>& arguments, const std::optional<MutableView>& out) {
  return library_call(name, fmt::format("{} {}", axes.all ? "" : tuple_text(axes.list), form), body, arguments, out)[0];
}

Array call_softmax(std::string_view name, Tensor (*function)(const Tensor&, const SoftmaxArgs<Tensor>&), const View& x,
                   const SoftmaxArgs<View>& args, const std::optional<MutableView>& out) {
  std::vector<Argument> arguments = {x};
  if (args.where) arguments.emplace_back(*args.where);
  const auto body = [function, axis = args.axis](const Tensors& t) {
    return Tensors{function(t[0], {.axis = axis, .where = t.size() > 1 ? std::optional(t[1]) : std::nullopt})};
  };
  return call(name, args.axis, "", body, arguments, out);
}

Array call_norm(std::string_view name, Tensor (*function)(const Tensor&, const NormArgs<Tensor, Tensor>&), double eps,
                const View& x, const NormArgs<View, double>& args, const std::optional<MutableView>& out) {
  std::vector<Argument> arguments = {x, args.eps.value_or(eps)};
  if (args.weight) arguments.emplace_back(*args.weight);
  if (args.bias) arguments.emplace_back(*args.bias);
  const auto body = [function, axis = args.axis, has_weight = args.weight.has_value(),
                     has_bias = args.bias.has_value()](const Tensors& t) {
    return Tensors{function(t[0], {.axis = axis,
                                   .weight = has_weight ? std::optional(t[2]) : std::nullopt,
                                   .bias = has_bias ? std::optional(t.back()) : std::nullopt,
                                   .eps = t[1]})};
  };
  return call(name, args.axis, fmt::format("{} {}", args.weight.has_value(), args.bias.has_value()), body, arguments,
              out);
}

}  // namespace

Array softmax(const View& x, const SoftmaxArgs<View>& args, const std::optional<MutableView>& out) {
  return call_softmax("softmax", softmax, x, args, out);
}

Array log_softmax(const View& x, const SoftmaxArgs<View>& args, const std::optional<MutableView>& out) {
  return call_softmax("log_softmax", log_softmax, x, args, out);
}

Array layer_norm(const View& x, const NormArgs<View, double>& args, const std::optional<MutableView>& out) {
  return call_norm("layer_norm", layer_norm, kLayerNormEps, x, args, out);
}

Array rms_norm(const View& x, const NormArgs<View, double>& args, const std::optional<MutableView>& out) {
  return call_norm("rms_norm", rms_norm, kRmsNormEps, x, args, out);
}

}  // namespace tilefold
