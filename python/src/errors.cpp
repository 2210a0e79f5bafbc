#include "errors.h"

#include <filesystem>
#include <new>

#include "numpy_api.h"
#include "tilefold/error.h"

namespace tilefold::python {

void raise_in_python(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (nb::python_error& raised) {
    raised.restore();
  } catch (const AxisError& axis_error) {
    PyErr_Format(nb::module_::import_("numpy.exceptions").attr("AxisError").ptr(), "%s", axis_error.what());
  } catch (const ValueError& value_error) {
    PyErr_Format(PyExc_ValueError, "%s", value_error.what());
  } catch (const TypeError& type_error) {
    PyErr_Format(PyExc_TypeError, "%s", type_error.what());
  } catch (const MemoryError& memory_error) {
    PyErr_Format(PyExc_MemoryError, "%s", memory_error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const DeviceError& missing) {
    PyErr_Format(nb::module_::import_("tilefold._core").attr("DeviceError").ptr(), "%s", missing.what());
  } catch (const DeviceFault& fault) {
    PyErr_Format(nb::module_::import_("tilefold._core").attr("DeviceFault").ptr(), "%s", fault.what());
  } catch (const std::filesystem::filesystem_error& failure) {
    errno = failure.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, failure.path1().empty() ? nullptr : failure.path1().c_str());
  } catch (const Error& other) {
    PyErr_Format(PyExc_RuntimeError, "%s", other.what());
  }
}

}  // namespace tilefold::python
