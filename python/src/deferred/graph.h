// What a fused function has asked for so far. Each deferred array refers to a Value, which is either *computed* and
// has memory, or *pending* as a result of an Application of a Step to other values. After `h = np.exp(x[1:] * 2)`:
//
//     x[1:] (computed, a view of x) -> multiply by number 0 -> (pending) -> exp -> h (pending)
//
// A step is traced once for each signature, so recording one again costs a table lookup and two small allocations.
// A Turn (gil.h) guards all of this.

#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <limits>
#include <memory>
#include <vector>

#include "../encoding.h"
#include "step.h"

namespace tilefold::python::deferred {

/// Counts references, and keeps some freed objects for reuse: a function makes and drops several for each operator.
template <class T>
class Counted : public boost::intrusive_ref_counter<T, boost::thread_unsafe_counter> {
 public:
  static void* operator new(size_t bytes) { return spare_count > 0 ? spare[--spare_count] : ::operator new(bytes); }
  static void operator delete(void* memory) {
    if (spare_count == spare.size()) return ::operator delete(memory);
    spare[spare_count++] = memory;
  }

 private:
  friend T;
  Counted() = default;

  static inline std::array<void*, 512> spare = {};
  static inline size_t spare_count = 0;
};

using ListHook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <class T>
using List = boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, &T::hook>,
                                    boost::intrusive::constant_time_size<false>>;

class Scope;
struct Value;

/// What a value would cost to compute from those that have memory.
struct Cost {
  double work = 0;
  bool is_repeated = false;  ///< An earlier flush has computed some of it, and kept nothing.
};

/// Where a walk over the graph keeps its notes.
struct Mark {
  uint64_t walk = 0;
  int32_t slot = 0;
  Cost cost;
};

struct Application : Counted<Application> {
  struct Operand {
    Value* value;
    uint64_t sample;  ///< Of the elements, as they were when the step was recorded. 0 if there were none to read.
  };

  Application(Scope& scope, Ref<const Step> step);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application();

  void add(Value& operand);
  bool is_view() const { return step && step->traits.is_view; }
  Value& first() const { return *operands[0].value; }

  Ref<Scope> scope;
  Ref<const Step> step;             ///< Null for a copy of the only operand.
  std::optional<DType> copy_dtype;  ///< If set, the copy is between a half and a float32, and rounds nothing.
  SmallVector<Operand, 3> operands;
  SmallVector<Number, 2> numbers;
  /// The objects that the call's numbers came from. Two uses of one literal are one object, and may share their work;
  /// numbers that only happen to be equal must not, or other values would need other code.
  SmallVector<PyObject*, 2> number_objects;
  nb::object callee;  ///< Keeps a custom operation's body alive.
  /// For a view: takes the first operand's real array and the number of a result, or None, and gives the real view.
  nb::object make_view;
  double work = 0;
  /// How far it has been computed without being stored. `kWholeRun` or more means entirely.
  int32_t runs = 0;
  Mark mark;

  static constexpr int32_t kWholeRun = 4;
};

struct Value : Counted<Value> {
  /// A computed value over an `ndarray`, a GpuArray or a Spec.
  static Ref<Value> of(nb::handle array);
  /// A pending copy, laid out like the original.
  static Ref<Value> copy_of(Value& original, Scope& scope);
  /// A computed value of the same shape and dtype, with no elements of its own.
  static Ref<Value> outline_of(const Value& original);

  bool is_pending() const { return source != nullptr; }
  bool is_pending_view() const { return is_pending() && source->is_view(); }
  /// Kernels hold such a value in float32, so storing it would round it.
  bool is_unrounded() const;
  /// Whether its library is to run the formulas that read it, so as to record or transform them. A computed one has
  /// only a spec beside its library's array.
  bool is_delegated() const { return library && view.data == nullptr && nb::cast<bool>(library.attr("runs_formulas")); }
  /// False for one that is pending, on a GPU, or only a spec.
  bool is_on_host() const { return !is_pending() && view.data != nullptr && !view.device.is_cuda(); }
  /// Whether `view.dtype` is NumPy's dtype for it.
  bool has_kernel_dtype() const { return !is_opaque && !encoded_dtype; }
  bool has_dtype_of(const Value& other) const;
  nb::object dtype() const;
  int64_t part_count() const { return encoded_dtype ? item_bytes / bytes_of(view.dtype) : 1; }
  /// What a kernel sees of it.
  MutableView part(int64_t index) const;
  int64_t size() const;
  int64_t bytes() const { return size() * item_bytes; }
  /// False only if two computed values share no byte.
  bool may_overlap(const Value& other) const;
  /// A hash of a few elements, never 0. It is 0 unless the value is on the host.
  uint64_t sample() const;
  /// Whether its memory would be freed with it.
  bool is_sole_owner() const;

  /// Gives a new value its dtype, and a layout from the dense one of a part. `encoded` may be null.
  void lay_out(const Spec& part, nb::handle encoded);
  /// Makes it computed.
  void attach(nb::handle array);
  /// The `ndarray`, GpuArray or Spec of a computed value.
  nb::handle array();
  /// Tells its library that its memory has changed.
  void note_written();
  /// What the plain function would have in its place: an array of its library, or a NumPy scalar.
  nb::object real();

  /// A pending value has the strides that NumPy would give it.
  MutableView view;
  int64_t item_bytes = 0;
  nb::object encoded_dtype;  ///< Set for complex numbers and times. `view` is then of the first part.
  Ref<Application> source;
  int32_t result_index = 0;  ///< Of its first part.
  int32_t updates = 0;       ///< How many assignments to parts of it are pending.
  /// Keeps the memory alive. Slicing shares the owner, and makes an `ndarray` only when one is asked for.
  nb::object owner;
  bool is_all_of_owner = false;
  nb::object library;        ///< A Library of _deferred/libraries.py. Null for NumPy.
  nb::object library_array;  ///< That library's own array, once there is one.
  nb::object library_base;   ///< For a view that we made, the library's array that it is of.
  bool is_list = false;      ///< The caller passed it as a list of numbers.
  bool is_scalar = false;    ///< It stands for a NumPy scalar.
  bool is_opaque = false;    ///< No kernel takes its dtype, so `view.dtype` means nothing.
  bool is_writable = true;
  bool is_constant = false;  ///< It is our own copy of a plain array, which may follow the others to a GPU.
  bool is_held = false;      ///< A deferred array refers to it.
  int32_t pending_views = 0;
  int32_t subscripts = 0;  ///< By an integer, while it was pending.
  /// Which of the call's arrays it is, or is a slice of. A formula takes its inputs in that order.
  int32_t argument = std::numeric_limits<int32_t>::max();
  /// If a gradient may flow through it: the serial number of a Tape, and which of its entries gave the value.
  uint64_t tape = 0;
  int64_t tape_entry = 0;
  uint64_t scalar_bits = 0;  ///< The memory of a scalar on the host.
  ListHook hook;             ///< In the scope's list, while it is pending and held.
  Mark mark;
};

using Values = boost::container::small_vector<Ref<Value>, 4>;

/// The first byte of a computed value, and the address after its last. They are equal if it has no memory.
std::pair<intptr_t, intptr_t> address_range(const Value& value);

/// Whether NumPy would give a row-major result for such an operand.
bool has_descending_strides(const Spec& spec);
/// Sets the strides from the shape and the dtype.
void make_row_major(Spec& spec);

/// Application::work for a pointwise step with results of this size, as in Stage::work.
inline double pointwise_work(int64_t bytes) {
  constexpr double kOperationsPerLoad = 4;
  return static_cast<double>(bytes) / kOperationsPerLoad;
}

/// Whether it is an `ndarray` of numbers or times, and no subclass.
bool is_numeric_array(nb::handle object);

}  // namespace tilefold::python::deferred
