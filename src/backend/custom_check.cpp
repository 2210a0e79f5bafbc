#include "backend/custom_check.h"

#include <cmath>
#include <cstring>

#include "graph/custom_definition.h"
#include "layout/memory.h"
#include "runtime/allocator.h"
#include "scalar/number.h"
#include "scalar/promotion.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Results start as one of these in the whole run and as the other in pieces, which shows what neither writes.
constexpr unsigned char kWholeFill = 0xFF;
constexpr unsigned char kPiecesFill = 0x7B;

/// A body may round differently on a tile of another shape, as NumPy's sums do.
double tolerance_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? 4e-3 : 3e-2;
  return dtype == DType::Float32 ? 1e-4 : 1e-11;
}

AxisSet with_batch(const CustomUse& use, int64_t argument) {
  AxisSet axes = use.arguments[argument].axes;
  for (int64_t axis = 0; axis < use.batch_rank; ++axis) axes.set(axis);
  return axes;
}

/// A run of the body on dense arrays of its own.
class Trial {
 public:
  Trial(const BodyPart& given, unsigned char fill) : part_(given), use_(*given.use), fill_(fill) {
    for (int64_t i = 0; i < std::ssize(use_.arguments); ++i) {
      const Array source = given.array_of(i, with_batch(use_, i));
      const Spec dense(source.dtype, source.shape);
      const std::shared_ptr<void> memory = allocate(checked_mul(dense.size(), bytes_of(dense.dtype)));
      const Array& own = arrays_.emplace_back(MutableView(memory.get(), dense), memory);
      std::memset(own.data, fill, bytes_in(i).size());
      if (i < use_.input_count) copy_elements(source, own);
      Dims strides(std::vector<int64_t>(use_.rank()));
      for (int64_t dimension = 0; const int64_t axis : list_of(with_batch(use_, i)))
        strides[axis] = dense.stride_bytes[dimension++];
      part_.arguments[i] = {static_cast<std::byte*>(own.data), strides, memory};
    }
  }

  const Array& array(int64_t argument) const { return arrays_[argument]; }
  std::string_view bytes_in(int64_t argument) const {
    const Array& own = arrays_[argument];
    return {static_cast<const char*>(own.data), static_cast<size_t>(own.size() * bytes_of(own.dtype))};
  }
  Number element(int64_t argument, int64_t index) const {
    return Number::load(arrays_[argument].dtype, bytes_at(argument, index).data(), false);
  }
  bool is_unwritten(int64_t argument, int64_t index) const {
    return bytes_at(argument, index).find_first_not_of(static_cast<char>(fill_)) == std::string_view::npos;
  }

  void run_whole() const { part_.run(); }
  /// One index, and then two halves, of which the later goes first.
  void run_in_pieces(int64_t axis) const {
    const int64_t extent = part_.extents[axis];
    const int64_t middle = (extent + 2) / 2;
    for (const auto& [first, end] : {std::pair<int64_t, int64_t>{0, 1}, {middle, extent}, {1, middle}}) {
      BodyPart piece = part_;
      piece.narrow(axis, first, end - first);
      if (first < end) piece.run();
    }
  }

 private:
  std::string_view bytes_at(int64_t argument, int64_t index) const {
    const int64_t bytes = bytes_of(arrays_[argument].dtype);
    return bytes_in(argument).substr(index * bytes, bytes);
  }

  BodyPart part_;
  const CustomUse& use_;
  unsigned char fill_;
  std::vector<Array> arrays_;
};

std::string index_text(Dims shape, int64_t index) {
  for (int64_t axis = shape.size(); axis-- > 0;) index /= std::exchange(shape[axis], index % shape[axis]);
  return tuple_text(shape);
}

double mean_size(const Trial& trial, int64_t argument) {
  const int64_t count = trial.array(argument).size();
  double mean = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double size = std::abs(trial.element(argument, i).as_double());
    if (std::isfinite(size)) mean += size / static_cast<double>(count);
  }
  return mean;
}

/// The error is set against a typical size too, which allows for cancellation.
bool agree(Number a, Number b, double typical) {
  if (a == b || !is_float(a.dtype)) return a == b;
  const double x = a.as_double();
  const double y = b.as_double();
  return (std::isnan(x) && std::isnan(y)) ||
         (std::isfinite(x) && std::abs(x - y) <= tolerance_of(a.dtype) * (std::abs(x) + typical));
}

/// `change` is what tells the second run from the first.
void compare_results(const CustomUse& use, const Trial& whole, const Trial& other, std::string_view change) {
  for (int64_t argument = use.input_count; argument < std::ssize(use.arguments); ++argument) {
    const int64_t result = argument - use.input_count;
    const Array& array = whole.array(argument);
    const double typical = mean_size(whole, argument);
    for (int64_t i = 0, count = array.size(); i < count; ++i) {
      if (whole.is_unwritten(argument, i) && other.is_unwritten(argument, i))
        fail<ValueError>("{} leaves result {} unwritten at {}", use.op->args.name, result, index_text(array.shape, i));
      if (agree(whole.element(argument, i), other.element(argument, i), typical)) continue;
      fail<ValueError>("the signature of {} does not hold: result {} at {} is {}, but {} {}", use.op->args.name, result,
                       index_text(array.shape, i), whole.element(argument, i).to_string(),
                       other.element(argument, i).to_string(), change);
    }
  }
}

}  // namespace

void run_checked(const BodyPart& whole) {
  const CustomUse& use = *whole.use;
  const Trial first(whole, kWholeFill);
  const Trial second(whole, kPiecesFill);
  first.run_whole();
  for (int64_t i = 0; i < use.input_count; ++i) {
    if (first.bytes_in(i) != second.bytes_in(i))
      fail<ValueError>("{} writes to input {}; declare that with in_place", use.op->args.name, i);
  }
  second.run_whole();
  compare_results(use, first, second,
                  "in a second run: the body reads a result before writing it, or has side effects");

  for (int64_t axis = use.batch_rank; axis < use.rank(); ++axis) {
    if (use.reduced[axis] || whole.extents[axis] < 2) continue;
    const Trial pieces(whole, kPiecesFill);
    pieces.run_in_pieces(axis);
    compare_results(
        use, first, pieces,
        fmt::format("once '{0}' is split; if '{0}' is not parallel, name it in reduction", use.letters[axis]));
  }
  for (int64_t i = use.input_count; i < std::ssize(use.arguments); ++i)
    copy_elements(first.array(i), whole.array_of(i, with_batch(use, i)));
}

}  // namespace tilefold
