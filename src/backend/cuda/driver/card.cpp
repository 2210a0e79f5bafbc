#include "backend/cuda/driver/card.h"

#include <unistd.h>

#include <bit>
#include <cstring>
#include <map>
#include <thread>

#include "runtime/disk_cache.h"
#include "runtime/process_lock.h"
#include "support/fail.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilefold::cuda {
namespace {

/// The first architecture with __grid_constant__ parameters.
constexpr int kOldestArchitecture = 70;
/// The freed memory that our own pool keeps across a synchronisation. The default pool keeps none, and changing that
/// would affect other libraries.
constexpr uint64_t kSpareBytes = uint64_t{256} << 20;
/// The widest number.
constexpr int64_t kMaxFilledBytes = 8;

using Cards = std::map<int, Card>;

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace

class Card::Loaded final : public Module {
 public:
  Loaded(const Card& card, const Unit& unit, const std::string& image) : card_(card) {
    const Driver& driver = card.driver_;
    const CurrentContext context = card.enter();
    Handle module = nullptr;
    driver.expect(driver.load_module(&module, image.c_str()), "load a kernel");
    for (const std::string& name : unit.functions) {
      auto& [function, static_bytes] = functions_.emplace_back();
      driver.expect(driver.function(&function, module, name.c_str()), "find a kernel");
      driver.expect(driver.function_attribute(&static_bytes, kStaticSharedBytes, function), "describe a kernel");
      const int rest = static_cast<int>(card.platform_.local_bytes) - static_bytes;
      driver.expect(driver.set_function_attribute(function, kMaxDynamicSharedBytes, rest),
                    "allow a kernel its shared memory");
    }
  }

  void launch(int64_t function, const LaunchSize& size, std::span<const int64_t> words, Stream stream) const override {
    auto [handle, static_bytes] = functions_[function];
    if (static_bytes + size.shared_bytes > card_.platform_.local_bytes) {
      fail<ValueError>("a custom body declares {} bytes of shared memory, and its tile takes {}; a block has {}",
                       static_bytes, size.shared_bytes, card_.platform_.local_bytes);
    }
    const CurrentContext context = card_.enter();
    // The driver only reads it.
    void* parameter = const_cast<int64_t*>(words.data());
    card_.driver_.expect(card_.driver_.launch(handle, size.blocks, 1, 1, size.threads, 1, 1, size.shared_bytes, stream,
                                              &parameter, nullptr),
                         "launch a kernel");
  }

 private:
  struct Function {
    Handle handle = nullptr;
    int static_bytes = 0;  ///< Of shared memory.
  };

  const Card& card_;
  std::vector<Function> functions_;
};

Card& Card::get(int ordinal) {
  const Driver& driver = Driver::get();
  if (ordinal >= driver.devices)
    fail<DeviceError>("there is no GPU {}; CUDA sees {}", ordinal, counted(driver.devices, "GPU"));
  const auto guard = lock(Shared::Driver);
  return process_wide<Cards>().try_emplace(ordinal, driver, ordinal).first->second;
}

std::vector<Card*> Card::all() {
  const auto guard = lock(Shared::Driver);
  std::vector<Card*> cards;
  for (auto& [ordinal, card] : process_wide<Cards>()) {
    if (card.process_ == getpid()) cards.push_back(&card);
  }
  return cards;
}

void Card::release_spare_memory() {
  for (const Card* card : all()) card->quietly([&] { card->driver_.trim_pool(card->pool_, 0); });
}

void Card::finish_releases() {
  for (Card* card : all()) {
    std::unique_lock guard(card->mutex_);
    card->has_released_.wait(guard, [&] { return !card->is_releasing_; });
  }
}

int Card::handle() const {
  int device = 0;
  driver_.expect(driver_.device(&device, ordinal_), "find the GPU");
  return device;
}

int Card::attribute(int which) const {
  int value = 0;
  driver_.expect(driver_.attribute(&value, which, handle()), "describe the GPU");
  return value;
}

std::string Card::product_name() const {
  std::array<char, 256> name = {};
  driver_.expect(driver_.device_name(name.data(), name.size() - 1, handle()), "name the GPU");
  return name.data();
}

int Card::find_architecture() const {
  const int architecture = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  if (architecture < kOldestArchitecture)
    fail<DeviceError>("the {} is sm_{}; sm_{} or later is needed", product_name(), architecture, kOldestArchitecture);
  return architecture;
}

Card::Card(const Driver& driver, int ordinal)
    : driver_(driver),
      ordinal_(ordinal),
      architecture_(find_architecture()),
      nvrtc_(driver.major, architecture_),
      platform_(Platform::named("h100")),
      process_(getpid()) {
  platform_.name = product_name();
  platform_.cores = attribute(kMultiprocessorCount);
  platform_.local_bytes = attribute(kMaxSharedBytes);
  if (attribute(kHasClusters) == 0) platform_.sub_blocks = 1;
  if (attribute(kHasMemoryPools) == 0) fail<DeviceError>("the {} has no stream-ordered allocation", platform_.name);

  driver.expect(driver.primary_context(&context_, handle()), "make the GPU's context");
  const CurrentContext context = enter();
  const PoolProperties properties{.ordinal = ordinal};
  uint64_t threshold = kSpareBytes;
  driver.expect(driver.create_pool(&pool_, &properties), "make a memory pool");
  driver.expect(driver.set_pool_attribute(pool_, kReleaseThreshold, &threshold), "set up a memory pool");
}

std::string Card::name() const { return fmt::format("GPU {}", ordinal_); }

std::shared_ptr<const Module> Card::load(const Unit& unit) {
  const std::string key = fingerprint(nvrtc_.key_of(unit));
  if (const std::lock_guard guard(mutex_); modules_.contains(key)) return modules_.at(key);
  const auto compile = [&] { return nvrtc_.compile(unit).image; };
  const auto loaded = std::make_shared<const Loaded>(*this, unit, code_from_disk_or(key, compile));
  const std::lock_guard guard(mutex_);
  return modules_.emplace(key, loaded).first->second;
}

std::shared_ptr<void> Card::allocate(int64_t bytes, Stream stream) {
  const CurrentContext context = enter();
  Address address = 0;
  const int status = driver_.allocate(&address, std::max<int64_t>(bytes, 1), pool_, stream);
  if (status == kOutOfMemory) {
    size_t free = 0;
    size_t total = 0;
    driver_.memory_info(&free, &total);
    fail<MemoryError>(
        "{} has no room for {} bytes: {} of its {} are free, and other libraries may keep what they have freed", name(),
        bytes, free, total);
  }
  driver_.expect(status, "allocate");
  return {std::bit_cast<void*>(address),
          [this, stream](void* memory) { quietly([&] { driver_.free(address_of(memory), stream); }); }};
}

void Card::zero(void* address, int64_t bytes, Stream stream) {
  const CurrentContext context = enter();
  driver_.expect(driver_.fill(address_of(address), 0, bytes, stream), "fill memory");
}

void Card::upload(void* to, const void* from, int64_t bytes, Stream stream) {
  const CurrentContext context = enter();
  if (bytes > kMaxFilledBytes) {
    expect_no_capture(stream, "copies an array from the host; move that array to the GPU first");
    return driver_.expect(driver_.upload(address_of(to), from, bytes, stream), "copy to the GPU");
  }
  // A graph keeps the value of a fill, but only the address of a copy, which may be freed before a replay.
  for (int64_t done = 0; done < bytes;) {
    const Address place = address_of(to) + done;
    const int64_t step = place % 4 == 0 && bytes - done >= 4 ? 4 : 1;
    uint32_t value = 0;
    std::memcpy(&value, static_cast<const std::byte*>(from) + done, step);
    driver_.expect(step == 4 ? driver_.fill_words(place, value, 1, stream) : driver_.fill(place, value, 1, stream),
                   "fill memory");
    done += step;
  }
}

void Card::expect_no_capture(Stream stream, std::string_view action) const {
  const CurrentContext context = enter();
  int status = 0;
  driver_.expect(driver_.is_capturing(stream, &status), "say whether a graph is being captured");
  if (status != 0) fail<ValueError>("the call cannot be captured in a CUDA graph, since it {}", action);
}

void Card::download(void* to, const void* from, int64_t bytes, Stream stream) {
  const CurrentContext context = enter();
  driver_.expect(driver_.download(to, address_of(from), bytes, stream), "copy from the GPU");
  finish(stream);
}

void Card::finish(Stream stream) const {
  const CurrentContext context = enter();
  driver_.expect(driver_.wait_for_stream(stream), "finish the stream's work");
}

void Card::order(Stream earlier, Stream later) const {
  if (earlier == later) return;
  const CurrentContext context = enter();
  Handle event = nullptr;
  driver_.expect(driver_.create_event(&event, kEventWithoutTiming), "make an event");
  // Destroying the event early is safe, since the driver keeps it while a stream waits for it.
  const std::shared_ptr<void> owner(event, driver_.destroy_event);
  driver_.expect(driver_.record_event(event, earlier), "record an event");
  driver_.expect(driver_.follow_event(later, event, 0), "make one stream wait for another");
}

void Card::release_after(Stream stream, std::shared_ptr<void> held) {
  if (process_ != getpid()) return;
  Handle event = nullptr;
  bool is_recorded = false;
  quietly([&] {
    is_recorded = driver_.create_event(&event, kEventWithoutTiming | kEventThatSleeps) == 0 &&
                  driver_.record_event(event, stream) == 0;
  });
  const std::lock_guard guard(mutex_);
  if (!is_recorded) return kept_.push_back(std::move(held));
  held_.push_back({event, std::move(held)});
  if (!std::exchange(is_releasing_, true)) std::thread(&Card::release_held, this).detach();
}

void Card::release_held() {
  // In the default mode, waiting here would invalidate a CUDA graph that another thread is capturing.
  int mode = kRelaxedCapture;
  driver_.exchange_capture_mode(&mode);
  std::unique_lock guard(mutex_);
  while (!held_.empty()) {
    Held next = std::move(held_.front());
    held_.pop_front();
    guard.unlock();
    bool is_done = false;
    quietly([&] {
      is_done = driver_.wait_for_event(next.event) == 0;
      driver_.destroy_event(next.event);
    });
    if (is_done) next.owner.reset();
    guard.lock();
    if (!is_done) kept_.push_back(std::move(next.owner));
  }
  is_releasing_ = false;
  has_released_.notify_all();
}

}  // namespace tilefold::cuda
