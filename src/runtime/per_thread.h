#pragma once

#include <pthread.h>

#include <memory>
#include <new>
#include <utility>

namespace tilefold {

/// The calling thread's one `T`, which is destroyed when the thread ends. Use it in place of a `thread_local` that has
/// a destructor: `exit` destroys those before the static objects, whose own destructors may still call the library.
template <class T>
T& per_thread() {
  static constinit thread_local T* instance = nullptr;
  if (instance != nullptr) [[likely]]
    return *instance;
  static constinit pthread_key_t key = 0;
  // Unlike the guard of a static variable, this survives a `fork` from another thread.
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_key_create(&key, [](void*) { delete std::exchange(instance, nullptr); }); });
  auto made = std::make_unique<T>();
  if (pthread_setspecific(key, made.get()) != 0) throw std::bad_alloc();
  return *(instance = made.release());
}

}  // namespace tilefold
