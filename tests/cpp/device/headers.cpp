#include "custom.h"
#include "framework.h"
#include "self_check.h"
