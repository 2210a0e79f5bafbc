#include "results.h"

#include <chrono>

#include "arrays.h"
#include "gpu_arrays.h"
#include "runtime/progress.h"

namespace tilefold::python {
namespace {

constexpr double kLeastWorkWithoutGil = 1 << 18;
constexpr double kLeastInterruptibleWork = 1 << 29;

/// While it lives, the main thread's calls run Python's signal handlers now and then, and end if one raises.
class SignalWatch {
 public:
  SignalWatch() : outer_(Progress::watching()) {
    const nb::object main = nb::module_::import_("threading").attr("main_thread")().attr("ident");
    if (!main.equal(nb::int_(PyThread_get_thread_ident()))) return;
    if (outer_ == nullptr) Progress::watching() = &own_;
    Progress::watching()->poll = [this] { poll(); };
  }
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch() {
    Progress::watching() = outer_;
    if (outer_ != nullptr) outer_->poll = nullptr;
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// Getting the GIL from a busy thread takes 5 ms.
  static constexpr std::chrono::milliseconds kInterval{100};

  void poll() {
    if (Clock::now() - last_ < kInterval) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last_ = Clock::now();
  }

  Progress* outer_;
  Progress own_;
  Clock::time_point last_ = Clock::now();
};

nb::list run_on_gpu(const Call& call, nb::handle first) {
  const nb::object allocate = nb::cast<const GpuArray&>(first).library.attr("allocate");
  nb::list results;
  SmallVector<void*, 8> addresses;
  for (int64_t i = 0; i < call.result_count(); ++i) {
    results.append(allocate(first, nb::cast(call.result(i), nb::rv_policy::copy)));
    addresses.push_back(view_of(results[i]).data);
  }
  // It may have to compile, or to wait for a check.
  without_gil([&] { call.run(addresses.data()); });
  return results;
}

}  // namespace

MutableView writable_view_of(nb::handle out) {
  if (PyArray_Check(out.ptr()) && !PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(out.ptr())))
    throw ValueError("out is read-only");
  return view_of(out);
}

nb::object run_for_result(const Call& call, nb::handle first) {
  if (call.device().is_cuda()) return run_on_gpu(call, first)[0];
  const Spec& spec = call.result(0);
  uint64_t value = 0;
  nb::object array = spec.rank() > 0 ? new_array(spec, 0) : nb::object();
  void* const address = array ? data_of(array) : &value;
  run_into(call, &address);
  if (array) return array;
  return new_scalar(spec.dtype, &value);
}

nb::list run_for_results(const Call& call, nb::handle first, nb::handle arrays) {
  if (call.device().is_cuda()) return run_on_gpu(call, first);
  nb::list results;
  SmallVector<void*, 8> addresses;
  for (int64_t i = 0; i < call.result_count(); ++i) {
    const nb::object array = new_array(call.result(i), i);
    results.append(array);
    addresses.push_back(data_of(array));
  }
  run_into(call, addresses.data(), call.calls_bodies() ? nb::make_tuple(arrays, nb::tuple(results)) : nb::object());
  for (int64_t i = 0; i < call.result_count(); ++i) {
    if (call.result(i).rank() == 0) results[i] = new_scalar(call.result(i).dtype, addresses[i]);
  }
  return results;
}

void run_into(const Call& call, void* const* results, nb::handle arrays) {
  if (call.calls_bodies()) {
    const std::shared_ptr<void> owner(arrays.inc_ref().ptr(), [](PyObject* held) {
      const nb::gil_scoped_acquire gil;
      Py_DECREF(held);
    });
    return without_gil([&] { call.run(results, owner); });
  }
  if (call.work() < kLeastWorkWithoutGil && !call.device().is_cuda()) return call.run(results);
  // An `out` is never left half written.
  std::optional<SignalWatch> watch;
  if (call.work() >= kLeastInterruptibleWork && !call.has_outs()) watch.emplace();
  without_gil([&] { call.run(results); });
}

void without_gil(const std::function<void()>& work) {
  // Not a scope guard: taking the GIL back ends a daemon thread during exit, which a destructor must not do.
  std::exception_ptr error;
  PyThreadState* const thread = PyEval_SaveThread();
  try {
    work();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (error) std::rethrow_exception(error);
}

}  // namespace tilefold::python
