#include "ops/pullback.h"

#include <map>
#include <set>

#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/trace.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

using ResultId = std::pair<const Operation*, int64_t>;

ResultId id_of(const Tensor& x) { return {Operation::of(x).get(), Operation::index_of(x)}; }

Tensor in_dtype(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && !x.is_weak() ? x : unrounded_as(x, dtype);
}

/// Sums over the axes along which `operand` was broadcast. Which those are depends on the call, so guards record it.
Tensor summed_like(const Tensor& gradient, const Tensor& operand) {
  const int64_t added = gradient.rank() - operand.rank();
  const AxisSet leading = normalize_axes({}, added);
  AxisSet summed = leading;
  for (int64_t axis = 0; axis < operand.rank(); ++axis) {
    summed[added + axis] = shape_of(operand)[axis] != shape_of(gradient)[added + axis];
    guard_equal(operand.extent(axis), summed[added + axis] ? Tensor(1) : gradient.extent(added + axis));
  }
  if (summed.none()) return gradient;
  return squeeze(sum(gradient, {.axis = list_of(summed), .keepdims = true}), list_of(leading));
}

struct StopGradient {
  static constexpr std::string_view kName = "stop_gradient";
  static constexpr OperationKind kKind = OperationKind::Pointwise;
  static constexpr bool kHasNoGradient = true;

  TensorType infer() const { return {x.dtype(), shape_of(x), x.is_weak()}; }
  Term lower(Lowering& to) const { return to[x]; }

  Tensor x;
};

}  // namespace

/// One walk from some results back to some sources. A tensor is *active* if it is a float that depends on a source.
class ReversePass {
 public:
  ReversePass(const Tensors& results, const Tensors& sources) {
    for (const Tensor& source : sources) sources_.insert(id_of(source));
    for (const Tensor& source : sources) activate(source);
    const auto is_source = [&](const Tensor& x) { return sources_.contains(id_of(x)); };
    Operations roots;
    for (const Tensor& result : results) {
      if (!is_source(result)) roots.push_back(Operation::of(result));
    }
    for (const auto& operation : with_dependencies(roots, is_source)) {
      bool is_reached = false;
      operation->for_each_operand([&](const Tensor& operand) { is_reached = is_reached || is_active(operand); });
      if (!is_reached || operation->gradient_rule() == GradientRule::None) continue;
      operations_.push_back(operation);
      for (int64_t i = 0; i < std::ssize(operation->types()); ++i) activate(Operation::result(operation, i));
    }
  }

  bool is_active(const Tensor& x) const { return active_.contains(id_of(x)); }

  std::optional<Tensor> cotangent_of(const Tensor& x) const {
    const auto found = cotangents_.find(id_of(x));
    return found == cotangents_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const Tensor& x, const Tensor& gradient) {
    if (!is_active(x)) return;
    if (shape_of(gradient) != shape_of(x)) {
      fail<InternalError>("a gradient of shape {} was given to a result of {}, of shape {}",
                          tuple_text(shape_of(gradient)), Operation::of(x)->name(), tuple_text(shape_of(x)));
    }
    const Tensor own = in_dtype(gradient, compute_dtype(x.dtype()));
    const auto [entry, is_first] = cotangents_.emplace(id_of(x), own);
    if (!is_first) entry->second = entry->second + own;
  }

  void run() {
    for (const auto& operation : operations_ | std::views::reverse) {
      Pullback back(*this, operation);
      const auto indices = std::views::iota(int64_t{0}, std::ssize(operation->types()));
      if (std::ranges::none_of(indices, [&](int64_t i) { return back.has_cotangent(i); })) continue;
      if (operation->gradient_rule() == GradientRule::Own) {
        operation->pull_back(back);
      } else {
        back.through({operation->spell_out()});
      }
    }
  }

  bool is_source(const Tensor& x) const { return sources_.contains(id_of(x)); }

 private:
  void activate(const Tensor& x) {
    if (is_float(x.dtype())) active_.insert(id_of(x));
  }

  std::set<ResultId> sources_;
  std::set<ResultId> active_;
  Operations operations_;
  std::map<ResultId, Tensor> cotangents_;
};

Cotangents pulled_back(const Tensors& results, const Cotangents& cotangents, const Tensors& sources) {
  ReversePass pass(results, sources);
  for (size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<Tensor>& cotangent = cotangents[i]) pass.add(results[i], *cotangent);
  }
  pass.run();
  Cotangents found;
  for (const Tensor& source : sources) found.push_back(pass.cotangent_of(source));
  return found;
}

std::vector<bool> reaches_sources(const Tensors& results, const Tensors& sources) {
  const ReversePass pass(results, sources);
  std::vector<bool> reaches;
  for (const Tensor& result : results) reaches.push_back(pass.is_active(result));
  return reaches;
}

Tensor Pullback::result(int64_t index) const {
  const Tensor own = Operation::result(operation_, index);
  return in_dtype(own, compute_dtype(own.dtype()));
}

bool Pullback::has_cotangent(int64_t index) const {
  const Tensor own = Operation::result(operation_, index);
  return !pass_.is_source(own) && pass_.cotangent_of(own).has_value();
}

Tensor Pullback::cotangent(int64_t index) const {
  const Tensor own = Operation::result(operation_, index);
  const std::optional<Tensor> found = has_cotangent(index) ? pass_.cotangent_of(own) : std::nullopt;
  return found ? *found : working_zeros(own);
}

Tensor Pullback::working(const Tensor& operand) const {
  return in_dtype(operand, compute_dtype(operation_->types()[0].dtype));
}

bool Pullback::wants(const Tensor& operand) const { return pass_.is_active(operand); }

void Pullback::add(const Tensor& operand, const Tensor& gradient) { pass_.add(operand, gradient); }

void Pullback::add_summed(const Tensor& operand, const Tensor& gradient) {
  if (wants(operand)) add(operand, summed_like(gradient, operand));
}

void Pullback::through(const Tensors& equivalents) {
  // An operand may be computed from another, and what flows that way is for the outer pass to add.
  Tensors operands;
  std::set<ResultId> listed;
  operation_->for_each_operand([&](const Tensor& operand) {
    if (wants(operand) && listed.insert(id_of(operand)).second) operands.push_back(operand);
  });
  Cotangents given(equivalents.size());
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (has_cotangent(i)) given[i] = cotangent(i);
  }
  const Cotangents found = pulled_back(equivalents, given, operands);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const std::optional<Tensor>& gradient = found[i]) add(operands[i], *gradient);
  }
}

Tensor working_zeros(const Tensor& x) { return broadcast_like(astype(0, compute_dtype(x.dtype())), x, "0"); }

Tensor masked(const Tensor& x, const std::optional<Tensor>& mask, const Tensor& fill) {
  return mask ? where(*mask, x, fill) : x;
}

bool is_stop_gradient(const Operation& operation) { return operation.name() == StopGradient::kName; }

Tensor stop_gradient(const Tensor& x) { return record(StopGradient{x}); }

Tensor variable_for(const Tensor& x) {
  if (!is_float(x.dtype()))
    fail<TypeError>("a gradient is asked for an argument of {}; expected floats", name_of(x.dtype()));
  return unrounded_as(x, x.dtype());
}

Tensors gradients_of(const Tensors& results, const Tensors& cotangents, const Tensors& variables) {
  if (cotangents.size() != results.size())
    fail<ValueError>("there are {} for {}", counted(std::ssize(cotangents), "cotangent"),
                     counted(std::ssize(results), "result"));
  for (size_t i = 0; i < results.size(); ++i) {
    if (shape_of(cotangents[i]) != shape_of(results[i]))
      fail<ValueError>("a cotangent has shape {}; expected {}, as its result has", tuple_text(shape_of(cotangents[i])),
                       tuple_text(shape_of(results[i])));
    for (int64_t axis = 0; axis < results[i].rank(); ++axis)
      guard_equal(cotangents[i].extent(axis), results[i].extent(axis));
  }
  const Cotangents found = pulled_back(results, {cotangents.begin(), cotangents.end()}, variables);
  Tensors gradients;
  for (size_t i = 0; i < found.size(); ++i)
    gradients.push_back(in_dtype(found[i].value_or(working_zeros(variables[i])), variables[i].dtype()));
  return gradients;
}

Tensors gradients_of(const Tensor& value, const Tensors& variables) {
  if (value.rank() != 0 || !is_float(value.dtype())) {
    fail<TypeError>("the function gives {} of shape {}; a gradient is taken of one float", name_of(value.dtype()),
                    tuple_text(shape_of(value)));
  }
  return gradients_of({value}, {1.0}, variables);
}

}  // namespace tilefold
