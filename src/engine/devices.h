#pragma once

#include <memory>

#include "engine/formula.h"
#include "engine/settings.h"
#include "tilefold/array.h"

namespace tilefold {

/// Where a call runs: with its first array, and on that one's stream. Throws a ValueError if the arrays are not all in
/// one memory.
Device device_of(const CallArguments& arguments);

/// The settings for arrays that lie there. Throws a ValueError if the back end that was chosen cannot reach them.
Settings settings_on(const Device& device, Settings settings);

/// Uninitialised, for a dense array. `place` is as for `allocate`.
std::shared_ptr<void> allocate_for(const Spec& dense, const Device& device, int64_t place = 0);

/// Between arrays of one shape and dtype, in one memory, that do not overlap.
void copy_array(const View& from, const MutableView& to);

/// A copy on a GPU of an array on the host.
Array uploaded(const View& array, const Device& device);

enum class Turn : uint8_t { Before, After };

/// Makes the call's stream wait for those of its other arrays, or afterwards the others for it.
void order_streams(const CallArguments& arguments, const Device& device, Turn turn);

}  // namespace tilefold
