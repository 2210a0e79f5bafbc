#include "framework.h"
#include "self_check.h"
#include "templates.h"
