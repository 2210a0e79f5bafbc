#pragma once

#include "scope.h"

namespace tilefold::python::deferred {

/// The part of the graph that one flush computes, in the order of a walk from its results.
class Batch {
 public:
  explicit Batch(Scope& scope) : scope_(scope), walk_(++walk_count) {}

  /// With `adds_extras`, it appends the held values that are worth storing too.
  void add_results(const Values& values, bool adds_extras);
  /// Only walks to the value's inputs.
  void reach(Value& value) { visit(value, false); }

  const Values& results() const { return results_; }
  std::span<Value* const> inputs() const { return {inputs_.begin(), inputs_.end()}; }
  const SmallVector<Number, 4>& numbers() const { return numbers_; }
  /// Equal for batches with equal formulas.
  std::string_view key() const { return {key_.data(), static_cast<size_t>(key_.size())}; }
  std::shared_ptr<const TracedFormula> formula() const;

  /// What keeps the bodies of its custom operations alive.
  nb::list custom_callees() const;
  /// Throws if an input has visibly changed since a step that reads it was recorded.
  void check_inputs_are_unchanged() const;
  /// Notes on each step that it has been computed.
  void count_run() const;

  /// Every walk takes a new number, so that old marks need no clearing.
  static inline uint64_t walk_count = 0;

 private:
  Cost visit(Value& value, bool adds_extras);
  void visit(Application& application, bool adds_extras);
  void add_input(Value& value);
  void sort_inputs();
  void add_small_neighbours();
  bool reads_only_our_inputs(const Value& value, int64_t& allowance) const;
  bool is_result(const Value& value) const;
  bool may_store_unasked(const Value& value) const;
  Recording joined() const;

  template <class T>
  void note(const T& value) {
    std::memcpy(key_.grow_by(sizeof(value)), &value, sizeof(value));
  }

  Scope& scope_;
  uint64_t walk_;
  Values results_;
  SmallVector<Value*, 16> inputs_;
  SmallVector<Application*, 32> visited_;
  /// The same without repeats, and a hash of the work that each does.
  SmallVector<Application*, 32> steps_;
  SmallVector<uint64_t, 32> identities_;
  SmallVector<Number, 4> numbers_;
  SmallVector<char, 1024> key_;
};

}  // namespace tilefold::python::deferred
