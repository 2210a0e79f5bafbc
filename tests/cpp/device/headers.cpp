#include "custom.h"
#include "framework.h"
#include "scans.h"
#include "self_check.h"
