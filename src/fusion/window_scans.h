#pragma once

#include "kernel/program.h"

namespace tilefold {

/// Rewrites each moving window for a back end that has only scans and maps. The axis is cut into blocks one window
/// long, which are scanned both ways into temporaries. A window is a suffix of one block and a prefix of the next.
void write_windows_as_scans(Program& program);

}  // namespace tilefold
