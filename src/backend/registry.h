// The only place that knows which back ends exist. A new one is a constant and a row in registry.cpp.

#pragma once

#include <optional>
#include <string_view>

#include "backend/backend.h"

namespace tilefold {

const BackendImpl& implementation_of(Backend backend);

/// The back end that runs arrays on `device` when the options choose `chosen`: arrays on a GPU turn the default into
/// cuda. Empty if the chosen one cannot reach them.
std::optional<Backend> backend_for_device(const Device& device, Backend chosen);

/// The back end whose plan `explain` shows for a platform. Empty for a CPU's platform with arrays on a GPU: Python
/// passes "host" by default, and then the arrays decide.
std::optional<Backend> backend_for_platform(const Platform& platform, const Device& device);

/// The back end that emits a project for `target`. Throws a ValueError if there is none.
const BackendImpl& emitter_for(std::string_view target);

/// For a device other than the host.
DeviceMemory& memory_of(const Device& device);

void clear_backend_caches();

}  // namespace tilefold
