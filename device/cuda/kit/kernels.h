// All that a generated kernel needs. Compile it with --fmad=false: the stages say where to fuse a multiplication.

#pragma once

#ifdef __CUDACC__
// Generated code may compare an unsigned number with zero.
#pragma nv_diag_suppress 186
#endif

#include "custom.h"
#include "fold.h"
#include "halves.h"
#include "rows.h"
#include "scan.h"
#include "scatter.h"
#include "select.h"
#include "sort.h"
