#pragma once

#include <fmt/format.h>

#include "api/library_call.h"
#include "tilefold/summaries.h"

namespace tilefold {

/// The arguments of a call, some of which may be left out.
class OperandList {
 public:
  /// Finds one of them among the traced tensors.
  struct Place {
    std::optional<Tensor> in(const Tensors& tensors) const {
      return index ? std::optional(tensors[*index]) : std::nullopt;
    }

    std::optional<size_t> index;
  };

  OperandList(std::initializer_list<Argument> required) : arguments_(required) {}

  template <class T>
  Place add(const std::optional<T>& optional) {
    present_ += optional ? 'y' : 'n';
    if (!optional) return {};
    arguments_.emplace_back(*optional);
    return {arguments_.size() - 1};
  }

  /// Gives a function that finds them among the traced tensors.
  auto add(const BasicParameters<Argument>& with) {
    present_ += fmt::format(" {} {} {} ", static_cast<int>(with.method), with.bias, with.fisher);
    const Place y = add(with.y);
    const Place q = add(with.q);
    return [y, q, method = with.method, bias = with.bias, fisher = with.fisher](const Tensors& tensors) {
      return BasicParameters<Tensor>{y.in(tensors), q.in(tensors), method, bias, fisher};
    };
  }

  std::vector<Array> call_all(std::string_view name, const std::string& form, const DynamicFused::Body& body,
                              const MaybeOut& out = {}) const {
    return library_call(name, present_ + form, body, arguments_, out);
  }

  Array call(std::string_view name, const std::string& form, const std::function<Tensor(const Tensors&)>& body,
             const MaybeOut& out) const {
    return call_all(name, form, [body](const Tensors& t) { return Tensors{body(t)}; }, out)[0];
  }

 private:
  std::vector<Argument> arguments_;
  std::string present_;
};

}  // namespace tilefold
