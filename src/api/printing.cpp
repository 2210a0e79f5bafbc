#include <ostream>

#include "scalar/number.h"
#include "scalar/promotion.h"
#include "support/text.h"
#include "tilefold/view.h"

namespace tilefold {
namespace {

// As in NumPy.
constexpr int64_t kMaxPrintedElements = 1000;
constexpr int64_t kPrintedAtEachEnd = 3;

void print_number(std::ostream& stream, const Number& number) {
  if (is_float(number.dtype)) {
    stream << number.as_double();
  } else if (number.dtype == DType::Bool) {
    stream << (number.bits != 0 ? "true" : "false");
  } else if (is_signed(number.dtype)) {
    stream << number.as_signed();
  } else {
    stream << number.bits;
  }
}

void print_from_axis(std::ostream& stream, const View& array, int64_t axis, const std::byte* first, int64_t width) {
  if (axis == array.rank()) {
    stream.width(width);
    return print_number(stream, Number::load(array.dtype, first, array.byte_swapped));
  }
  const int64_t axes_within = array.rank() - 1 - axis;
  const std::string separator = ',' + std::string(axes_within, '\n') + std::string(axes_within > 0 ? axis + 1 : 1, ' ');
  const int64_t extent = array.shape[axis];
  const bool is_cut = array.size() > kMaxPrintedElements && extent > 2 * kPrintedAtEachEnd;
  stream << '[';
  for (int64_t i = 0; i < extent; ++i) {
    if (i > 0) stream << separator;
    if (is_cut && i == kPrintedAtEachEnd) {
      stream << "..." << separator;
      i = extent - kPrintedAtEachEnd;
    }
    print_from_axis(stream, array, axis + 1, first + i * array.stride_bytes[axis], width);
  }
  stream << ']';
}

}  // namespace

void detail::print(std::ostream& stream, const View& array) {
  const int64_t width = stream.width(0);
  if (array.device.is_cuda() || (array.data == nullptr && array.size() > 0)) {
    stream << name_of(array.dtype) << ' ' << tuple_text(array.shape);
    if (array.device.is_cuda()) stream << " on GPU " << array.device.ordinal;
  } else if (array.size() == 0) {
    stream << "[]";
  } else {
    print_from_axis(stream, array, 0, static_cast<const std::byte*>(array.data), width);
  }
}

}  // namespace tilefold
