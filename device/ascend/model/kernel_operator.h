// Tilefold's model of Ascend C for dav-2201 and dav-3510, written from its documented behaviour. It stands in for
// CANN's header. The pass for the host has the declarations of both.

#pragma once

#include "ascend_sim/cube.h"
#include "ascend_sim/shell.h"
#if __NPU_ARCH__ != 2201
#include "ascend_sim/casts.h"
#endif
#if __NPU_ARCH__ != 3510
#include "ascend_sim/tensors.h"
#endif
