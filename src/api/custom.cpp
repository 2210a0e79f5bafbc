#include "tilefold/custom.h"

#include "engine/error_context.h"
#include "graph/custom_definition.h"
#include "ops/custom.h"

namespace tilefold {
namespace {

std::shared_ptr<const CustomDefinition> define(const std::optional<std::string>& signature, TileBody body,
                                               const CustomArgs& args) try {
  return std::make_shared<const CustomDefinition>(signature, std::move(body), args);
} catch (const Error&) {
  rethrow_naming(args.name);
}

}  // namespace

CustomOp::CustomOp(const std::optional<std::string>& signature, TileBody body, const CustomArgs& args)
    : definition_(define(signature, std::move(body), args)),
      fused_([op = definition_](const Tensors& inputs) { return tilefold::apply(op, inputs); }, args.name,
             Tracing::Once) {}

CustomOp::CustomOp(const std::optional<std::string>& signature, TileFunction body, const CustomArgs& args)
    : CustomOp(signature, body_of(body, args), args) {}

Tensors CustomOp::apply(const Tensors& inputs) const { return tilefold::apply(definition_, inputs); }

}  // namespace tilefold
