#pragma once

#include "engine/formula.h"
#include "ops/statistics/signature.h"

namespace tilefold {

/// A named reduction, as a formula and its arguments. Its signature is its identity, so a call that finds its plan
/// records nothing. It refers to `x` and `args`.
class ReductionRequest final : public Formula {
 public:
  ReductionRequest(Reduction reduction, const View& x, const ReduceArgs& args);

  std::string_view identity() const override {
    return {reinterpret_cast<const char*>(&signature_), sizeof(signature_)};
  }
  std::span<const int64_t> pinned_scalars() const override { return {}; }
  std::shared_ptr<const Graph> graph() const override;
  const CallArguments& arguments() const { return arguments_; }

 private:
  Recording record_operation() const;

  Signature signature_;
  CallArguments arguments_;
};

}  // namespace tilefold
