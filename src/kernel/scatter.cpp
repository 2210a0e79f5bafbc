#include "kernel/scatter.h"

#include "support/sequence.h"

namespace tilefold {

Monoid joined_monoid(const Stage& stage) {
  std::vector<Number> identity;
  for (const Fold& fold : stage.folds()) identity = concat(identity, fold.reducer.monoid.identity);
  return make_monoid(identity, [&](const Values& a, const Values& b) {
    Values merged;
    for (const Fold& fold : stage.folds()) {
      const Monoid& monoid = fold.reducer.monoid;
      const auto own = [&](const Values& all) { return slice(all, std::ssize(merged), std::ssize(monoid.identity)); };
      merged = concat(merged, a[0].builder->call(monoid.combine, concat(own(a), own(b))));
    }
    return merged;
  });
}

Function labelled_element(const Stage& stage) {
  return build_function(stage.elements.body.result_dtypes(), [&](const Values& values) {
    Builder& builder = *values[0].builder;
    Values state;
    for (const Fold& fold : stage.folds()) {
      Values arguments;
      for (const int64_t place : fold.elements) arguments.push_back(values[place]);
      arguments.push_back(builder.constant({DType::Int64, 0}));
      state = concat(state, builder.call(fold.reducer.single, arguments));
    }
    return concat(state, Values{values[stage.as<ScatterStage>()->label]});
  });
}

Axis group_axis_of(const Stage& stage) {
  Axis axis{stage.as<ScatterStage>()->group_count};
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    axis.stride_bytes.push_back(stage.outputs.touches(i) ? stage.operands[i].stride_bytes[list_of(stage.reduced)[0]]
                                                         : 0);
  return axis;
}

}  // namespace tilefold
