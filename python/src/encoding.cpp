#include "encoding.h"

#include "arrays.h"
#include "support/arithmetic.h"

namespace tilefold::python {

std::optional<Encoding> encoding_of(PyArray_Descr* descr) {
  const auto number = static_cast<int16_t>(descr->type_num);
  if (number == NPY_COMPLEX64) return Encoding{DType::Float32, 2, number};
  if (number == NPY_COMPLEX128) return Encoding{DType::Float64, 2, number};
  if (number != NPY_DATETIME && number != NPY_TIMEDELTA) return std::nullopt;
  const auto& [unit, multiple] = reinterpret_cast<PyArray_DatetimeDTypeMetaData*>(PyDataType_C_METADATA(descr))->meta;
  return Encoding{DType::Int64, 1, number, unit, multiple};
}

std::optional<Encoding> encoding_of(nb::handle dtype) {
  return encoding_of(reinterpret_cast<PyArray_Descr*>(dtype.ptr()));
}

nb::object new_encoded_array(nb::handle dtype, const Spec& layout, int64_t place) {
  auto* const descr = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  nb::object memory = new_array(Spec(DType::UInt8, {checked_mul(layout.size(), PyDataType_ELSIZE(descr))}), place);
  Py_INCREF(descr);
  nb::object array =
      owned(PyArray_NewFromDescr(&PyArray_Type, descr, static_cast<int>(layout.rank()), layout.shape.data(),
                                 layout.stride_bytes.data(), data_of(memory), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_ndarray(array), memory.release().ptr()) != 0) throw nb::python_error();
  return array;
}

}  // namespace tilefold::python
