#pragma once

#include "tilefold/array.h"
#include "tilefold/cache.h"
#include "tilefold/dims.h"
#include "tilefold/dtype.h"
#include "tilefold/error.h"
#include "tilefold/explain.h"
#include "tilefold/options.h"
#include "tilefold/platform.h"
#include "tilefold/reduce.h"
#include "tilefold/view.h"
