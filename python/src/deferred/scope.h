#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "graph.h"

namespace tilefold::python::deferred {

/// A deferred array or scalar, as Python sees it. Its type leaves room for an `ndarray` to move in.
// NOLINTNEXTLINE(*-member-init): Python initialises `base`.
struct Handle {
  PyObject base;
  Ref<Value> value;
  Ref<Scope> scope;
  ListHook hook;
};

/// Null for any other object.
Handle* as_handle(nb::handle object);

class Tape;

/// The state of one call of a fused function.
class Scope : public boost::intrusive_ref_counter<Scope, boost::thread_unsafe_counter> {
 public:
  /// Held while values are computed or written. A function may hand its arrays to other threads, and kernels run
  /// without the GIL.
  class Lock {
   public:
    explicit Lock(Scope& scope);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { --scope_->lock_depth_; }

   private:
    Ref<Scope> scope_;
  };

  /// Held by a thread that lets others run while it uses a handle.
  class Busy {
   public:
    explicit Busy(Scope& scope) : scope_(scope) { ++scope.busy_threads; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { --scope_.busy_threads; }

   private:
    Scope& scope_;
  };

  /// The innermost call on this thread, or null.
  static Scope*& current();

  /// A new deferred array or scalar for a value that has none.
  nb::object hold(Ref<Value> value);
  /// Makes the handle refer to another value.
  void rebind(Handle& handle, Ref<Value> value);
  /// Lists a held value that has become pending.
  void list_pending(Value& value);
  Values held_pending() const;
  const List<Value>& pending() const { return pending_; }

  /// Tells `explain` that work leaves our kernels, or raises under `strict`.
  void report_break(nb::handle operation, nb::handle reason) const {
    if (on_break) on_break(operation, reason);
  }
  void report_break(const char* operation, const char* reason) const {
    if (on_break) on_break(operation, reason);
  }

  /// An `ndarray` over a computed value, through which its memory may change unseen for as long as that array or a
  /// view of it lives.
  nb::object loan_of(Value& value);
  /// The same as an object that only marks the time of the loan.
  nb::object begin_loan(Ref<Value> value);
  bool is_lent(const Value& value) const { return !loans_.empty() && overlaps_loan(value); }

  /// Notes a lookup of a plan for small arrays. `last_scope` is kept with the plan, and saves a search for a known one.
  void count_small_plan(std::string_view key, uint64_t& last_scope);
  /// Whether the call has flushed so often that it must be in a loop.
  bool is_looping() const { return flush_count > kLoopingFlushes; }
  /// Whether small work keeps needing new plans, as `x[:i].sum()` does in a loop over `i`. A plan costs as much as
  /// fifty small calls of NumPy.
  bool has_churn() const { return has_churn_; }
  /// Notes a step on a few complex numbers or times. Each has several parts, and costs twice what NumPy's call does.
  void count_tiny_encoded_step();
  /// Notes that a new, long formula is about to be compiled for small arrays.
  void count_long_formula();
  /// Call it once `long_formulas` and `on_break` are set.
  void check_history();

  std::string name;
  nb::object on_break;  ///< Null unless the call is strict or explained.
  nb::object on_flush;  ///< Takes each formula, its values and layouts. Null unless the call is explained or tuned.
  bool is_strict = false;
  bool is_closed = false;
  bool has_finished = false;  ///< It has closed with its results computed.
  /// The function may call code that takes a deferred scalar for an arbitrary object, so each is computed at once.
  bool has_real_scalars = false;
  /// Counts the threads that are in an operation on its arrays. Their handles cannot be made real under them.
  int64_t busy_threads = 0;
  /// How many long formulas on small arrays the function has compiled, in all its calls.
  std::shared_ptr<int64_t> long_formulas;
  /// The caller's arrays.
  Values arguments;
  /// Loans of bare addresses, which may be used until the call ends.
  std::vector<nb::object> lasting_loans;
  std::shared_ptr<Tape> tape;  ///< Set while a function is being differentiated.
  /// Pending copies of the arrays that a backward pass will read, which a write to those must settle first.
  Values saved;
  /// The steps that were still pending after the last cut, since a tape has them.
  int64_t taped_steps = 0;
  List<Handle> handles;
  int64_t pending_steps = 0;
  int64_t flush_count = 0;  ///< With the calls that a library has run.
  /// A hash of the last few steps, and its value at the last cut of a long function.
  uint64_t recent_steps = 0;
  uint64_t steps_at_cut = 0;

 private:
  struct Loan {
    Ref<Scope> scope;
    Ref<Value> value;
    ListHook hook;
  };

  static constexpr int64_t kLoopingFlushes = 32;

  bool overlaps_loan(const Value& value) const;

  static inline uint64_t scope_count = 0;

  uint64_t serial_ = ++scope_count;
  List<Value> pending_;
  List<Loan> loans_;
  int64_t small_plan_lookups_ = 0;
  std::unordered_set<uint64_t> small_plans_;
  int64_t tiny_encoded_steps_ = 0;
  bool has_churn_ = false;
  unsigned long lock_owner_ = 0;
  int64_t lock_depth_ = 0;
};

}  // namespace tilefold::python::deferred
