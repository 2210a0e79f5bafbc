// Tilefold's model of Ascend C for dav-3510, written from its documented behaviour. It stands in for CANN's header.

#pragma once

#include "ascend_sim/casts.h"
#include "ascend_sim/cube.h"
#include "ascend_sim/shell.h"
