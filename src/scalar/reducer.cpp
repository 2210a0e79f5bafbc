#include "scalar/reducer.h"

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

void verify_monoid(const Monoid& monoid) {
  monoid.combine.verify();
  DTypes state;
  for (const Number& number : monoid.identity) state.push_back(number.dtype);
  expect_dtypes("combine's parameters", monoid.combine.params, concat(state, state));
  expect_dtypes("combine's results", monoid.dtypes(), state);
}

void print_monoid(TextWriter& out, const Monoid& monoid) {
  out.line("identity {}", comma_separated(monoid.identity, [](const Number& number) { return number.to_string(); }));
  out.line("combine {}{}", monoid.is_commutative ? "" : "in order ", monoid.combine.to_string());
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
    verify_monoid(pass.monoid);
    expect_dtypes("lift's parameters", pass.lift.params, concat(elements, DTypes{DType::Int32}, carried));
    expect_dtypes("lift's results", pass.lift.result_dtypes(), pass.monoid.dtypes());
    expect_dtypes("finish's parameters", pass.finish.params,
                  concat(LeafPass::place_dtypes(), carried, pass.monoid.dtypes()));
    carried = pass.finish.result_dtypes();
  }
  verify_monoid(monoid);
  expect_dtypes("the last pass's results", carried, monoid.dtypes());
}

std::string Reducer::to_string() const {
  TextWriter out;
  out.block(name, [&] {
    for (const LeafPass& pass : passes) {
      out.block("leaf pass", [&] {
        out.line("lift {}", pass.lift.to_string());
        print_monoid(out, pass.monoid);
        out.line("finish {}", pass.finish.to_string());
      });
    }
    print_monoid(out, monoid);
  });
  return out.text();
}

}  // namespace tilefold
