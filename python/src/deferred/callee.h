#pragma once

#include "kernel/program.h"
#include "operands.h"
#include "shortcut.h"
#include "support/bounded_cache.h"

namespace tilefold::python::deferred {

/// The functions of python/tilefold/_deferred that the extension calls.
struct Hooks {
  nb::object trace_step;
  nb::object callee_for;
  /// The Callees that give `x` as it is after `x[key] = value`. The first takes only masks and keys for all of `x`.
  nb::object assigned;
  nb::object assigned_in_part;
  nb::object cast;            ///< The Callee of `astype`.
  nb::object updated_out;     ///< Takes a Callee, and gives the one whose result is its `out` after the call.
  nb::object call_with_outs;  ///< Runs a ufunc whose `out` is several arrays.
  nb::object ask_list;
  nb::object with_captures_deferred;
  nb::object index_for_gradient;
  nb::object positions_for_masks;
  nb::object describe_crossing;  ///< The message for a gradient that would have to cross a break at this line.
  nb::object check_reading;      ///< Throws unless no gradient can depend on what Python does with a value.
  nb::object may_write;
  nb::object bind_view;
  nb::object raises_on_float_errors;
  nb::object float_error_state;  ///< The context variable behind `np.errstate`.
  nb::object range_errors;  ///< A dict from the classes of NumPy's errors to their subclasses that are ValueErrors.
};
Hooks& hooks();

/// A table by signature. Most callees see only a few, which it finds by comparing bytes, without a hash.
template <class T>
class SignatureTable {
 public:
  /// Null on a miss.
  std::shared_ptr<const T> find(std::string_view signature) {
    for (const auto& [known, entry] : recent_) {
      if (entry && known == signature) return entry;
    }
    std::shared_ptr<const T> entry = all_.find(signature);
    if (entry) recent_[turn_++ % recent_.size()] = {std::string(signature), entry};
    return entry;
  }

  void replace(std::string_view signature, T entry) {
    all_.replace(signature, std::make_shared<const T>(std::move(entry)));
    recent_ = {};
  }

 private:
  std::array<std::pair<std::string, std::shared_ptr<const T>>, 6> recent_;
  size_t turn_ = 0;
  BoundedCache<T> all_{256};
};

/// What is known of the calls with one signature.
struct Traces {
  std::vector<Ref<const Step>> steps;  ///< Their guards choose among them.
  nb::object refusal;                  ///< Why there is no step, if there cannot be one.
};

/// An operator, a function or a method, with the steps that it has been traced to.
struct Callee {
  Callee(nb::object function, nb::str name, Reading reading, bool is_ours, bool is_exact, bool only_moves,
         bool follows_layouts)
      : function(std::move(function)),
        name(std::move(name)),
        reading(reading),
        is_ours(is_ours),
        is_exact(is_exact),
        only_moves(only_moves),
        follows_layouts(follows_layouts) {}

  /// Runs on tracers and on real arrays alike.
  nb::object function;
  nb::str name;
  Reading reading;
  /// It is a function of Tilefold's, so no library can run it in our place.
  bool is_ours;
  /// NumPy gives the same bits as a kernel does.
  bool is_exact;
  /// It computes nothing, and only picks or rearranges elements.
  bool only_moves;
  /// Its steps have an `order`, so it is traced again for operands that lie differently.
  bool follows_layouts;
  SignatureTable<Traces> traces;
  Shortcuts shortcuts;
  /// Whether a call with this signature may write to its arguments.
  SignatureTable<bool> writes;
};

/// Null for any other object.
Callee* as_callee(nb::handle object);

/// The Callee for one of NumPy's functions or Python's operators, or a Python function that answers in its place.
nb::object callee_for(nb::handle function);

/// A step for a call, and the results that it would give.
struct Match {
  struct Results {
    std::vector<Spec> specs;
    double work = 0;
    mutable uint64_t last_scope = 0;        ///< For Scope::count_small_plan.
    std::shared_ptr<const Program> checks;  ///< Set if the call's numbers have to pass any.
  };

  Ref<const Step> step;                    ///< Null if the call cannot be compiled.
  std::shared_ptr<const Results> results;  ///< Null for a pointwise step, whose one result is `spec`.
  Spec spec;
  nb::object refusal;
};

/// Finds or traces the step. `arrays` are the operands' values, to which it appends those that the step captured.
/// Throws the step's own error if shapes or numbers are wrong.
void match(Scope& scope, Callee& callee, const Operands& operands, Values& arrays, Match& found);

/// The call's numbers, and then those that the step captured.
SmallVector<Number, 2> numbers_for(const Step& step, const Operands& operands);

}  // namespace tilefold::python::deferred
