#pragma once

#include "backend/custom_body.h"

namespace tilefold {

/// Runs the body whole, and then in uneven pieces along each parallel letter. Stores the results unless it finds that
/// the signature lies, which is a ValueError that says where.
void run_checked(const BodyPart& whole);

}  // namespace tilefold
