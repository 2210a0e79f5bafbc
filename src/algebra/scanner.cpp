#include "algebra/scanner.h"

#include <algorithm>

#include "scalar/builder.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

Values selected(Value condition, Values if_true, const Values& if_false) {
  for (size_t i = 0; i < if_true.size(); ++i) if_true[i] = select(condition, if_true[i], if_false[i]);
  return if_true;
}

/// Runs `member` of every scanner as one function. Each takes its own slice of the carry and of the prefix.
Function joined(std::span<const Scanner> scanners, Function Scanner::* member) {
  Builder builder;
  std::vector<Values> arguments;
  for (const Scanner& scanner : scanners) arguments.push_back(builder.params(scanner.carry_dtypes()));
  Values results;
  for (size_t i = 0; i < scanners.size(); ++i) {
    const Function& function = scanners[i].*member;
    const Values second = builder.params(std::span(function.params).subspan(arguments[i].size()));
    results = concat(results, builder.call(function, concat(arguments[i], second)));
  }
  return builder.finish(results);
}

}  // namespace

void Scanner::verify() const {
  monoid.verify();
  advance.verify();
  finish.verify();
  const std::vector<DType> params = concat(dtypes_of(fresh), monoid.dtypes());
  if (advance.params != params || finish.params != params || carry_dtypes() != dtypes_of(fresh))
    fail<InternalError>("the functions of {} disagree about its carry or its prefixes", name);
}

std::string Scanner::to_string() const {
  TextWriter out;
  out.block(is_sequential ? "sequential " + name : name, [&] {
    out.lines(monoid.to_string());
    out.line("advance {}", advance.to_string());
    out.line("finish {}", finish.to_string());
  });
  return out.text();
}

std::string Window::to_string() const { return fmt::format("in windows of {}, {} ahead", length, lead); }

Scanner monoid_scanner(std::string name, const Monoid& monoid) {
  return {std::move(name), monoid, monoid.identity, monoid.combine, monoid.combine};
}

Scanner widening_scanner(std::string name, const Monoid& monoid, const Monoid& wide) {
  const auto combining_in = [&](const Monoid& chosen) {
    return build_pairwise(wide.dtypes(), monoid.dtypes(), [&](const Values& carry, const Values& prefix) {
      Values both = concat(carry, prefix);
      for (size_t i = 0; i < both.size(); ++i) both[i] = cast(both[i], chosen.combine.params[i]);
      return both[0].builder->call(chosen.combine, both);
    });
  };
  return {std::move(name), monoid, wide.identity, combining_in(wide), combining_in(monoid)};
}

Scanner mirrored(const Scanner& scanner) {
  if (scanner.monoid.is_commutative) return scanner;
  Monoid flipped = make_monoid(scanner.monoid.identity, [&](const Values& later, const Values& earlier) {
    return later[0].builder->call(scanner.monoid.combine, concat(earlier, later));
  });
  flipped.is_commutative = false;
  return monoid_scanner(scanner.name, flipped);
}

Scanner segmented(const Scanner& scanner) {
  // The flag is as wide as the values, so that the same vector shuffles serve both.
  const Number no_reset{integer_dtype(true, bytes_of(scanner.monoid.dtypes()[0])), 0};
  const auto combine = [&](const Values& a, const Values& b) {
    const Values later = slice(b, 0, std::ssize(b) - 1);
    const Values merged = a[0].builder->call(scanner.monoid.combine, concat(slice(a, 0, std::ssize(later)), later));
    return concat(selected(b.back() != 0, later, merged), Values{a.back() | b.back()});
  };
  Scanner result = scanner;
  result.long_combine.reset();
  result.monoid = make_monoid(concat(scanner.monoid.identity, std::vector{no_reset}), combine);
  result.monoid.is_commutative = false;
  for (Function* function : {&result.advance, &result.finish}) {
    *function = build_pairwise(scanner.carry_dtypes(), result.monoid.dtypes(), [&](const Values& carry, Values prefix) {
      Builder& builder = *carry[0].builder;
      Values fresh;
      for (const Number& number : scanner.fresh) fresh.push_back(builder.constant(number));
      const Value is_reset = prefix.back() != 0;
      prefix.pop_back();
      return builder.call(*function, concat(selected(is_reset, fresh, carry), prefix));
    });
  }
  return result;
}

Scanner side_by_side(std::span<const Scanner> scanners) {
  Scanner all{.name = comma_separated(scanners, std::mem_fn(&Scanner::name)),
              .is_sequential = std::ranges::any_of(scanners, &Scanner::is_sequential)};
  std::vector<Monoid> monoids;
  std::vector<Monoid> long_monoids;
  for (const Scanner& scanner : scanners) {
    monoids.push_back(scanner.monoid);
    long_monoids.push_back(scanner.long_monoid());
    all.fresh = concat(all.fresh, scanner.fresh);
    all.longest_interval = std::min(all.longest_interval, scanner.longest_interval);
  }
  all.monoid = side_by_side(monoids);
  const auto has_guards = [](const Scanner& scanner) { return scanner.long_combine.has_value(); };
  if (std::ranges::any_of(scanners, has_guards)) all.long_combine = side_by_side(long_monoids).combine;
  all.advance = joined(scanners, &Scanner::advance);
  all.finish = joined(scanners, &Scanner::finish);
  return all;
}

}  // namespace tilefold
