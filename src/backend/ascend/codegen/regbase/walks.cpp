#include "backend/ascend/codegen/regbase/walks.h"

#include "algebra/monoid.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// The sum of a state and a product, which rounds once and takes one instruction.
std::optional<Value> added_product(const LegalizedMonoid& monoid, const Instruction& element, const Values& values,
                                   Value state) {
  if (monoid.plain_op != Op::Add || element.op != Op::Mul || element.dtype != DType::Float32) return std::nullopt;
  return fma(values[element.slots[0]], values[element.slots[1]], state);
}

/// (the call's parameters, states) -> (the values to store, the states with this element in them)
Function step_of(const VectorCall& call) {
  Builder builder;
  const Values values = builder.replay(call.body, builder.params(call.body.params));
  const Values results = results_among(values, call.body);
  int64_t next = std::ssize(results) - call.reduction.planes();
  Values stepped = slice(results, 0, next);
  for (const LegalizedMonoid& monoid : call.reduction.monoids) {
    const Values state = builder.params(dtypes_of(monoid.identity));
    const auto sum = added_product(monoid, call.body.instructions[call.body.results[next]], values, state[0]);
    const Values element = slice(results, std::exchange(next, next + std::ssize(state)), std::ssize(state));
    stepped = concat(stepped, sum ? Values{*sum} : builder.call(monoid.combine, concat(state, element)));
  }
  return builder.finish(stepped);
}

class WalkWriter {
 public:
  WalkWriter(const VectorCall& call, bool is_along_rows)
      : call_(call), is_along_rows_(is_along_rows), step_(step_of(call)) {
    const std::vector<DType> words = call.body.result_dtypes();
    const int64_t stored = std::ssize(words) - call.reduction.planes();
    for (int64_t i = 0; i < std::ssize(words); ++i)
      (i < stored ? stores_ : totals_).push_back(vf_.pointer(call.results[i], words[i]));
    for (int64_t i = 0; i < std::ssize(call.params); ++i) {
      if (call.params[i].area == Area::Scalars) {
        outer_[i] = vf_.scalar(call.params[i], call.body.params[i]);
      } else {
        sources_.emplace(i, vf_.pointer(call.params[i], call.body.params[i]));
      }
    }
    for (const LegalizedMonoid& monoid : call.reduction.monoids) {
      identity_ = concat(identity_, monoid.identity);
      total_ = concat(total_, vf_.declare(monoid.identity, monoid.name));
      leaf_ = concat(leaf_, vf_.declare(monoid.identity, "leaf"));
    }
    vf_.take({"uint16_t rows", "uint32_t pitch", "uint32_t width"});
    if (!totals_.empty()) vf_.take({"uint16_t leaves", "uint16_t steps"});
    if (!totals_.empty() && is_along_rows) vf_.take({"uint16_t lines", "uint32_t linePitch"});
  }

  std::string write() && {
    if (!is_along_rows_) {
      write_columns();
    } else if (totals_.empty()) {
      write_map_of_rows();
    } else {
      call_.reduction.is_ordered ? write_ordered_rows() : write_fold_of_rows();
    }
    return vf_.definition();
  }

 private:
  /// Loads each output's own values, and computes what follows from those alone.
  void begin_output(const Function& function) {
    for (const auto& [index, pointer] : sources_) {
      if (level_of(call_.params[index].area) != Level::Outputs) continue;
      outer_[index] = is_along_rows_ ? vf_.broadcast(pointer, "row") : vf_.load(pointer, "i * LANES");
    }
    known_ = vf_.prepare(function, outer_);
    vf_.reset(total_, identity_);
  }

  /// `along` is the element's place along the R axes.
  Words load_elements(std::string_view along) {
    if (is_along_rows_) {
      vf_.body().line("const uint32_t column = {};", along);
      vf_.body().lines("const uint32_t at = row * pitch + column;");
    } else {
      vf_.body().line("const uint32_t at = {} * pitch + i * LANES;", along);
    }
    Words arguments;
    for (int64_t i = 0; i < std::ssize(call_.params); ++i) {
      if (outer_.contains(i)) {
        arguments.push_back(outer_[i]);
        continue;
      }
      const Pointer& pointer = sources_.at(i);
      if (level_of(call_.params[i].area) == Level::Elements) {
        arguments.push_back(vf_.load(pointer, "at"));
      } else {
        arguments.push_back(is_along_rows_ ? vf_.load(pointer, "column")
                                           : vf_.broadcast(pointer, fmt::format("{} * kit::SHARED_PITCH", along)));
      }
      arguments.back().is_spent = true;
    }
    return arguments;
  }

  /// Computes one vector, stores what is to be stored, and folds the rest into `state`.
  void visit(std::string_view along, const Words& state, bool is_partial) {
    // A column's lanes past the last are other outputs', so they may hold anything.
    const bool spares_lanes = is_partial && is_along_rows_ && !state.empty();
    const Words results = vf_.call(step_, concat(load_elements(along), state), known_, spares_lanes ? Words() : state);
    vf_.store(stores_, "at", results, is_partial ? "mask" : "all");
    const Words stepped = slice(results, std::ssize(stores_), std::ssize(state));
    spares_lanes ? vf_.assign_where({DType::Bool, "mask"}, state, stepped) : vf_.assign(state, stepped);
  }

  template <class Visit>
  void for_each_monoid(const Visit& visit) const {
    for (int64_t first = 0; const LegalizedMonoid& monoid : call_.reduction.monoids) {
      const int64_t size = std::ssize(monoid.identity);
      visit(monoid, [&](const Words& all) { return slice(all, first, size); });
      first += size;
    }
  }

  void add_leaf_to_total() {
    for_each_monoid([&](const LegalizedMonoid& monoid, const auto& own) {
      vf_.assign(own(total_), vf_.call(monoid.combine, concat(own(total_), own(leaf_)), {}, own(total_)));
    });
  }

  void fold_leaves(std::string_view counter, std::string_view along, bool is_partial) {
    vf_.loop("leaf", "leaves", [&] {
      vf_.reset(leaf_, identity_);
      vf_.loop(counter, "steps", [&] { visit(along, leaf_, is_partial); });
      add_leaf_to_total();
    });
  }

  void write_map_of_rows() {
    vf_.body().lines("const uint16_t whole = width / LANES;");
    vf_.body().lines("const uint16_t partial = kit::VectorCount(width % LANES);");
    vf_.loop("row", "rows", [&] {
      begin_output(step_);
      vf_.loop("i", "whole", [&] { visit("i * LANES", {}, false); });
      vf_.loop_over("width % LANES", [&] { visit("whole * LANES", {}, true); }, "partial");
    });
  }

  /// The short rest of a line goes first, while the total is still small.
  void write_fold_of_rows() {
    vf_.body().lines("const uint32_t inLeaves = leaves * steps * LANES;");
    vf_.count_vectors("width - inLeaves");
    vf_.loop("row", "rows", [&] {
      begin_output(step_);
      vf_.loop("line", "lines", [&] {
        vf_.loop_over("width - inLeaves", [&] { visit("line * linePitch + inLeaves + i * LANES", total_, true); });
        fold_leaves("i", "line * linePitch + (leaf * steps + i) * LANES", false);
      });
      for_each_monoid([&](const LegalizedMonoid& monoid, const auto& own) { vf_.merge_lanes(monoid, own(total_)); });
      vf_.store_first_lanes(totals_, "row", total_);
    });
  }

  /// Neighbours in a row lie in different lanes, so each vector's lanes are merged before the next vector joins them.
  void write_ordered_rows() {
    vf_.count_vectors("width");
    vf_.loop("row", "rows", [&] {
      begin_output(call_.body);
      vf_.loop("line", "lines", [&] {
        vf_.loop_over("width", [&] {
          const Words results = vf_.call(call_.body, load_elements("line * linePitch + i * LANES"), known_);
          vf_.store(stores_, "at", results);
          const Words elements = slice(results, std::ssize(stores_), std::ssize(leaf_));
          vf_.assign(leaf_, vf_.select({DType::Bool, "mask"}, elements, constant_words(identity_)));
          for_each_monoid([&](const LegalizedMonoid& monoid, const auto& own) { vf_.merge_lanes(monoid, own(leaf_)); });
          add_leaf_to_total();
        });
      });
      vf_.store_first_lanes(totals_, "row", total_);
    });
  }

  void write_columns() {
    vf_.count_vectors("width");
    if (!totals_.empty()) vf_.body().lines("const uint16_t rest = rows - leaves * steps;");
    vf_.loop_over("width", [&] {
      begin_output(step_);
      vf_.loop("row", totals_.empty() ? "rows" : "rest", [&] { visit("row", total_, true); });
      if (totals_.empty()) return;
      fold_leaves("row", "(rest + leaf * steps + row)", true);
      vf_.store(totals_, "i * LANES", total_);
    });
  }

  const VectorCall& call_;
  bool is_along_rows_;
  Function step_;
  VectorDraft vf_{"all"};
  Pointers stores_;
  Pointers totals_;
  std::map<int64_t, Pointer> sources_;  ///< By parameter, as is `outer_`.
  std::map<int64_t, Word> outer_;       ///< The scalars, and the values of the output that is being walked.
  RegisterCode::Known known_;
  std::vector<Number> identity_;
  Words total_;
  Words leaf_;
};

}  // namespace

std::string walk_along_rows(const VectorCall& call) { return WalkWriter(call, true).write(); }

std::string walk_down_columns(const VectorCall& call) { return WalkWriter(call, false).write(); }

}  // namespace tilefold::ascend
