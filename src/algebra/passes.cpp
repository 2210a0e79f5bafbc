#include "algebra/passes.h"

#include <utility>

namespace tilefold {

using DTypes = std::vector<DType>;

void add_pass(Reducer& reducer, Monoid monoid, const std::function<Values(const LiftParams&)>& lift,
              const std::function<Values(const FinishParams&)>& finish) {
  const DTypes carried = reducer.passes.empty() ? DTypes() : reducer.passes.back().finish.result_dtypes();
  Builder lifting;
  const LiftParams visit{lifting.param(reducer.elements[0]), lifting.params(std::span(reducer.elements).subspan(1)),
                         lifting.param(DType::Int32), lifting.params(carried)};
  Builder finishing;
  const FinishParams visited{finishing.param(DType::Int64), finishing.param(DType::Int64),
                             finishing.param(DType::Int32), finishing.params(carried),
                             finishing.params(monoid.dtypes())};
  reducer.passes.push_back({lifting.finish(lift(visit)), std::move(monoid), finishing.finish(finish(visited))});
}

void set_single(Reducer& reducer, const std::function<Values(Value x, Value position)>& state) {
  reducer.single =
      build_function(DTypes{reducer.elements[0], DType::Int64}, [&](const Values& v) { return state(v[0], v[1]); });
}

}  // namespace tilefold
