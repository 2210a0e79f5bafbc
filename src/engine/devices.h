// Where a call's arrays are, and the memory operations that work wherever that is.

#pragma once

#include <memory>

#include "engine/formula.h"
#include "engine/settings.h"
#include "tilefold/array.h"

namespace tilefold {

inline bool is_host(const Device& device) { return device.ordinal < 0; }

/// The device and stream of the call's first array. Throws a ValueError if another array is on a different device.
Device device_of(const CallArguments& arguments);

/// The current settings, with the back end that runs arrays on `device` and the platform that it plans for. Throws a
/// ValueError if the chosen back end cannot reach the arrays.
Settings settings_for(const Device& device);

/// Uninitialised memory for a dense array. `place` is as for `allocate`.
std::shared_ptr<void> allocate_for(const Spec& dense, const Device& device, int64_t place = 0);

/// The arrays must have the same shape, dtype and device, and must not overlap.
void copy_array(const View& from, const MutableView& to);

/// Copies an array from the host to `device`, with the same strides.
Array uploaded(const View& array, const Device& device);

enum class Turn : uint8_t { Before, After };

/// Before a call, makes its stream wait for the streams of its other arrays. After it, makes those wait for the call.
void order_streams(const CallArguments& arguments, const Device& device, Turn turn);

}  // namespace tilefold
