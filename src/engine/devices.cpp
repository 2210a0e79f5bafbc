#include "engine/devices.h"

#include <bit>
#include <set>

#include "backend/cuda/driver/card.h"
#include "engine/library_call.h"
#include "runtime/allocator.h"
#include "shape/memory.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

std::string place_text(const Device& device) {
  return device.is_cuda() ? fmt::format("GPU {}", device.ordinal) : "the host";
}

template <class Visit>
void for_each_device(const CallArguments& arguments, const Visit& visit) {
  for (const View* array : arguments.arrays) visit(array->device);
  for (const MutableView* out : arguments.outs) visit(out->device);
}

}  // namespace

Device device_of(const CallArguments& arguments) {
  const Device* first = nullptr;
  for_each_device(arguments, [&](const Device& device) {
    if (first == nullptr) first = &device;
    if (device.ordinal != first->ordinal) {
      fail<ValueError>("one array is on {} and another on {}; move them all to one place", place_text(*first),
                       place_text(device));
    }
  });
  return first != nullptr ? *first : Device();
}

Settings settings_on(const Device& device, Settings settings) {
  if (!device.is_cuda()) return settings;
  if (settings.backend != Backend::Cpu && settings.backend != Backend::Cuda)
    fail<ValueError>("the arrays are on {}, and the back end that was chosen takes those on the host",
                     place_text(device));
  settings.backend = Backend::Cuda;
  settings.gpu = device.ordinal;
  return settings;
}

std::shared_ptr<void> allocate_for(const Spec& dense, const Device& device, int64_t place) {
  const int64_t bytes = checked_mul(dense.size(), bytes_of(dense.dtype));
  return device.is_cuda() ? cuda::Card::get(device.ordinal).allocate(bytes, device.stream) : allocate(bytes, place);
}

void copy_array(const View& from, const MutableView& to) {
  if (!to.device.is_cuda()) return copy_elements(from, to);
  library_call("copy", "", std::identity(), {from}, to);
}

Array uploaded(const View& array, const Device& device) {
  if (array.size() == 0) return Array({nullptr, array, device});
  const auto [begin, end] = bounds_of(array);
  cuda::Card& card = cuda::Card::get(device.ordinal);
  const std::shared_ptr<void> memory = card.allocate(end - begin, device.stream);
  card.upload(memory.get(), std::bit_cast<void*>(begin), end - begin, device.stream);
  return Array(
      {static_cast<std::byte*>(memory.get()) + (reinterpret_cast<intptr_t>(array.data) - begin), array, device},
      memory);
}

void order_streams(const CallArguments& arguments, const Device& device, Turn turn) {
  std::set<void*> others;
  for_each_device(arguments, [&](const Device& other) {
    if (other.stream != device.stream) others.insert(other.stream);
  });
  for (void* const other : others) {
    const cuda::Card& card = cuda::Card::get(device.ordinal);
    turn == Turn::Before ? card.order(other, device.stream) : card.order(device.stream, other);
  }
}

}  // namespace tilefold
