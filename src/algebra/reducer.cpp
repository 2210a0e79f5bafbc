#include "algebra/reducer.h"

#include <algorithm>

#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

using DTypes = std::vector<DType>;

void expect_dtypes(std::string_view what, const DTypes& found, const DTypes& expected) {
  if (found == expected) return;
  fail<InternalError>("{} are ({}); expected ({})", what, comma_separated(found, name_of),
                      comma_separated(expected, name_of));
}

}  // namespace

bool Reducer::reads_position() const {
  return std::ranges::any_of(passes, [](const LeafPass& pass) { return pass.finish.reads(0) || pass.finish.reads(1); });
}

void Reducer::verify() const {
  DTypes carried;
  for (const LeafPass& pass : passes) {
    pass.lift.verify();
    pass.finish.verify();
    pass.monoid.verify();
    expect_dtypes("lift's parameters", pass.lift.params, concat(elements, DTypes{DType::Int32}, carried));
    expect_dtypes("lift's results", pass.lift.result_dtypes(), pass.monoid.dtypes());
    expect_dtypes("finish's parameters", pass.finish.params,
                  concat(LeafPass::place_dtypes(), carried, pass.monoid.dtypes()));
    carried = pass.finish.result_dtypes();
  }
  monoid.verify();
  single.verify();
  expect_dtypes("single's parameters", single.params, concat(elements, DTypes{DType::Int64}));
  expect_dtypes("single's results", single.result_dtypes(), monoid.dtypes());
  expect_dtypes("the last pass's results", carried, monoid.dtypes());
}

std::string Reducer::to_string() const {
  TextWriter out;
  out.block(name, [&] {
    for (const LeafPass& pass : passes) {
      out.block("leaf pass", [&] {
        out.line("lift {}", pass.lift.to_string());
        out.lines(pass.monoid.to_string());
        out.line("finish {}", pass.finish.to_string());
        if (pass.fused_step) out.line("fused step {}", pass.fused_step->to_string());
      });
    }
    out.lines(monoid.to_string());
  });
  return out.text();
}

}  // namespace tilefold
