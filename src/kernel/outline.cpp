#include "kernel/outline.h"

#include <algorithm>

namespace tilefold {

Outline::Twins Outline::expand(Builder& builder, const Twins& sources, const StepWriter& write_step) const {
  Twins values;
  const auto picked = [&](std::span<const int> instructions) {
    Twins some;
    for (const int instruction : instructions) some.push_back(values[instruction]);
    return some;
  };
  for (const Instruction& instruction : rest.instructions) {
    if (instruction.op == Op::Constant) {
      values.push_back({builder.constant({instruction.dtype, instruction.immediate})});
    } else if (instruction.op != Op::Param) {
      values.push_back(
          {builder.apply(instruction.op, plain_values(picked(instruction.operands())), instruction.dtype)});
    } else {
      const auto param = static_cast<int64_t>(instruction.immediate);
      const auto step = std::ranges::lower_bound(steps, param, {}, &Step::param);
      values.push_back(step != steps.end() && step->param == param ? write_step(*step, picked(step->arguments))
                                                                   : sources[param - (step - steps.begin())]);
    }
  }
  return picked(rest.results);
}

Function Outline::plain_body() const {
  Builder builder;
  Twins sources;
  for (int64_t param = 0; const DType dtype : rest.params) {
    if (!std::ranges::binary_search(steps, param++, {}, &Step::param)) sources.push_back({builder.param(dtype)});
  }
  return builder.finish(plain_values(expand(builder, sources, [&](const Step& step, const Twins& arguments) {
    return Twin{builder.call(step.plain, plain_values(arguments))[0]};
  })));
}

Values plain_values(const Outline::Twins& twins) {
  Values values(twins.size());
  std::ranges::transform(twins, values.begin(), &Outline::Twin::plain);
  return values;
}

Outline::Twins without_twins(const Values& values) {
  Outline::Twins twins;
  for (const Value& value : values) twins.push_back({value});
  return twins;
}

}  // namespace tilefold
