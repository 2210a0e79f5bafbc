#include "random_arrays.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <sstream>

#include "scalar/number.h"
#include "scalar/promotion.h"
#include "support/arithmetic.h"
#include "support/environment.h"
#include "support/text.h"

namespace tilefold {
namespace {

void for_each_offset(const Spec& spec, const std::function<void(int64_t)>& visit, int64_t axis = 0,
                     int64_t offset = 0) {
  if (axis == spec.rank()) return visit(offset);
  for (int64_t i = 0; i < spec.shape[axis]; ++i)
    for_each_offset(spec, visit, axis + 1, offset + i * spec.stride_bytes[axis]);
}

}  // namespace

std::pair<int64_t, int64_t> seeds_to_test(int64_t count) {
  return {std::stoll(environment_variable("TILEFOLD_TEST_SEED").value_or("0")),
          std::stoll(environment_variable("TILEFOLD_TEST_CASES").value_or(std::to_string(count)))};
}

DType random_dtype(Random& random) {
  if (random.one_in(2)) return random.among({DType::Float32, DType::Float64});
  return static_cast<DType>(random.between(0, std::ssize(kDTypes) - 1));
}

Dims random_shape(Random& random, int64_t most_elements) {
  std::vector<int64_t> extents;
  int64_t room = most_elements;
  for (int64_t left = random.among({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5, 11}); left > 0; --left) {
    const int64_t most = std::min<int64_t>(room, left > 5 ? 2 : random.among({4, 8, 18, 70, 700, 700}));
    const int64_t extent = random.one_in(80) ? 0 : random.between(std::max<int64_t>(most / 4, left > 5 ? 2 : 1), most);
    room /= std::max<int64_t>(extent, 1);
    extents.insert(random.one_in(2) ? extents.begin() : extents.end(), extent);
  }
  return {extents};
}

Options random_tiling(Random& random) {
  const int64_t line = random.among({1, 64});
  return {.threads = random.between(1, 3),
          .backend = Backend::Cpu,
          .platform = Platform{.cores = random.among({1, 2, 3, 7, 48}),
                               .local_bytes = int64_t{1} << random.between(6, 22),
                               .block_bytes = line,
                               .cache_line_bytes = line,
                               .vector_bytes = line,
                               .min_core_bytes = random.among({0, 0, 1024, 1024, 256 << 10}),
                               .is_cpu = true}};
}

Array guarded_array(const Spec& spec, bool ends_at_guard) {
  int64_t before = 0;
  int64_t after = bytes_of(spec.dtype);
  for (int64_t axis = 0; axis < spec.rank() && spec.size() > 0; ++axis) {
    (spec.stride_bytes[axis] < 0 ? before : after) += std::abs(spec.stride_bytes[axis]) * (spec.shape[axis] - 1);
  }
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = ceil_align(before + after, page);
  const int64_t mapped = usable + 2 * page;
  auto* const start = static_cast<std::byte*>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (spec.size() > 0) mprotect(start + page, usable, PROT_READ | PROT_WRITE);
  return Array({start + page + (ends_at_guard ? usable - after : before), spec},
               std::shared_ptr<void>(start, [mapped](void* address) { munmap(address, mapped); }));
}

Spec random_layout(Random& random, DType dtype, const Dims& shape, bool may_broadcast) {
  Spec spec(dtype, shape);
  spec.byte_swapped = random.one_in(12);
  if (random.one_in(2)) return spec;

  std::vector<int64_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t i = 1; i < std::ssize(order); ++i) {
    if (random.one_in(3)) std::swap(order[i], order[random.between(0, i)]);
  }
  int64_t stride = bytes_of(dtype) * random.among({1, 1, 1, 2, 3, 4, 5}) + (random.one_in(10) ? 1 : 0);
  for (const int64_t axis : order) {
    spec.stride_bytes[axis] = random.one_in(5) ? -stride : stride;
    if (may_broadcast && random.one_in(8)) spec.stride_bytes[axis] = 0;
    stride *= std::max<int64_t>(shape[axis], 1) + (random.one_in(4) ? 1 : 0);
  }
  return spec;
}

void fill_randomly(Random& random, const MutableView& array) {
  const int64_t special_rarity = random.among({2, 40, 1000000, 1000000});
  const int64_t style = random.between(0, 2);
  const auto next = [&] {
    if (array.dtype == DType::Bool) return Number{DType::Bool, random.one_in(special_rarity) == (style == 0) ? 1U : 0U};
    if (!is_float(array.dtype))
      return Number::from_unsigned(array.dtype, style == 0 ? random.bits() % 5 : random.bits());
    if (random.one_in(special_rarity))
      return Number::from_double(array.dtype, random.among<double>({NAN, NAN, NAN, INFINITY, -INFINITY, 0.0, -0.0}));
    return Number::from_double(array.dtype, style == 0 ? 0.9 + random.unit() / 5 : 8 * random.unit() - 4);
  };
  for_each_offset(
      array, [&](int64_t offset) { next().store(static_cast<std::byte*>(array.data) + offset, array.byte_swapped); });
}

std::vector<Array> random_operands(Random& random, const Dims& shape) {
  Dims part;
  for (const int64_t extent : shape) part.push_back(random.one_in(2) ? 1 : extent);
  std::vector<Array> arrays;
  for (const Dims& extents : {shape, shape, part}) {
    fill_randomly(random, arrays.emplace_back(guarded_array(random_layout(random, random_dtype(random), extents, true),
                                                            random.one_in(2))));
  }
  return arrays;
}

std::vector<uint64_t> element_bits(const View& array) {
  std::vector<uint64_t> bits;
  for_each_offset(array, [&](int64_t offset) {
    const Number number =
        Number::load(array.dtype, static_cast<const std::byte*>(array.data) + offset, array.byte_swapped);
    bits.push_back(std::isnan(number.as_double()) ? ~uint64_t{0} : number.bits);
  });
  return bits;
}

std::vector<std::vector<uint64_t>> bits_of_all(const std::vector<Array>& results) {
  std::vector<std::vector<uint64_t>> bits(results.size());
  std::ranges::transform(results, bits.begin(), element_bits);
  return bits;
}

std::string describe(const Spec& spec) {
  return fmt::format("{}{} {} strides {}", spec.byte_swapped ? "swapped " : "", name_of(spec.dtype),
                     tuple_text(spec.shape), tuple_text(spec.stride_bytes));
}

void LoopFormCounts::add(const KernelPlan& plan) {
  for (const std::string& name : plan.loop_forms) {
    std::istringstream parts(name);
    for (std::string part; std::getline(parts >> std::ws, part, ',');) ++counts_[part];
  }
}

std::vector<std::string> LoopFormCounts::rarer_than(int64_t min_count, std::vector<std::string> forms) const {
  std::erase_if(forms,
                [&](const std::string& form) { return (counts_.contains(form) ? counts_.at(form) : 0) >= min_count; });
  return forms;
}

}  // namespace tilefold
