#include "results.h"

#include "arrays.h"
#include "gpu_arrays.h"

namespace tilefold::python {
namespace {

constexpr double kMinWorkWithoutGil = 1 << 18;

nb::list run_on_gpu(const Call& call, nb::handle first) {
  nb::list results;
  SmallVector<void*, 8> addresses;
  for (int64_t i = 0; i < call.result_count(); ++i) {
    results.append(new_gpu_array(first, call.result(i)));
    addresses.push_back(view_of(results[i]).data);
  }
  // It may have to compile, or to wait for a check.
  without_gil([&] { call.run(addresses.data()); });
  return results;
}

}  // namespace

nb::object new_gpu_array(nb::handle like, const Spec& spec) {
  const nb::object allocate = nb::cast<const GpuArray&>(like).library.attr("allocate");
  return stopping_at_exit([&] { return allocate(like, nb::cast(spec, nb::rv_policy::copy)); });
}

MutableView writable_view_of(nb::handle out) {
  if (PyArray_Check(out.ptr()) && !PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(out.ptr())))
    throw ValueError("out is read-only");
  if (const GpuArray* array = as_gpu_array(out); array != nullptr && array->is_read_only)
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
    const std::shared_ptr<void> owner = owner_of(arrays);
    return without_gil([&] { call.run(results, owner); });
  }
  if (call.work() < kMinWorkWithoutGil && !call.device().is_cuda()) return call.run(results);
  without_gil([&] { call.run(results); });
}

}  // namespace tilefold::python
