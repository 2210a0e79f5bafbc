#pragma once

#include "kernel/program.h"

namespace tilefold {

/// Replaces every window stage by scans and maps, for a back end that has only those.
///
/// The axis is cut into blocks that are one window long, and each block is scanned both ways into temporaries. A window
/// is then a suffix of one block combined with a prefix of the next. With a window of 3:
///
///     a b c | d e f      the window that ends at e is suffix(c) + prefix(d e)
void write_windows_as_scans(Program& program);

}  // namespace tilefold
