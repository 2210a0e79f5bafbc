// The stored format of a PartialState. After the first line come the arguments, the reductions, the values, and from
// version 2 on the function. An argument is the name of its dtype and its shape, and a value has its elements too, in
// row-major order. Which values a version has is in pieces.cpp, since only the function can tell them apart.

#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/archive.h"
#include "support/arithmetic.h"
#include "tilefold/mergeable.h"

namespace tilefold {
namespace {

constexpr std::string_view kFirstTitle = "tilefold partial state 1";
constexpr std::string_view kTitle = "tilefold partial state 2";

struct StoredArray {
  friend void fields(auto& archive, StoredArray& x) { archive(x.dtype, x.shape, x.elements); }

  std::string dtype;
  std::vector<int64_t> shape;
  std::string elements = {};
};

StoredArray stored(const Spec& spec) {
  return {std::string(name_of(spec.dtype)), {spec.shape.begin(), spec.shape.end()}};
}

Spec spec_of(const StoredArray& array, const ArchiveReader& archive) {
  const auto* info = std::ranges::find(kDTypes, array.dtype, &DTypeInfo::name);
  archive.expect(info != kDTypes.end() && std::ssize(array.shape) <= kMaxRank &&
                 std::ranges::all_of(array.shape, [](int64_t extent) { return extent >= 0; }));
  return {static_cast<DType>(info - kDTypes.begin()), Dims(array.shape)};
}

}  // namespace

std::string PartialState::to_bytes() const {
  std::vector<StoredArray> specs(arguments.size());
  std::ranges::transform(arguments, specs.begin(), stored);
  std::vector<StoredArray> arrays;
  for (const Array& value : values) {
    std::string& elements = arrays.emplace_back(stored(value)).elements;
    elements.resize(dense_bytes(value));
    copy_elements(value, {elements.data(), Spec(value.dtype, value.shape)});
  }
  ArchiveWriter archive;
  archive(specs, reductions, arrays);
  if (function.empty()) return archive.sealed(kFirstTitle);
  archive(function);
  return archive.sealed(kTitle);
}

PartialState PartialState::from_bytes(std::string_view bytes) {
  PartialState state;
  std::vector<StoredArray> specs;
  std::vector<StoredArray> arrays;
  const bool is_first_version = bytes.starts_with(std::string(kFirstTitle) + ' ');
  ArchiveReader archive(bytes, is_first_version ? kFirstTitle : kTitle);
  archive(specs, state.reductions, arrays);
  if (!is_first_version) archive(state.function);
  for (const StoredArray& spec : specs) state.arguments.push_back(spec_of(spec, archive));
  for (const StoredArray& array : arrays) {
    const Spec spec = spec_of(array, archive);
    archive.expect(dense_bytes(spec) == std::ssize(array.elements));
    const std::shared_ptr<void> memory = allocate(std::ssize(array.elements));
    std::ranges::copy(array.elements, static_cast<char*>(memory.get()));
    state.values.emplace_back(MutableView(memory.get(), spec), memory);
  }
  return state;
}

}  // namespace tilefold
