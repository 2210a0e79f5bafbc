#include "framework_stand_in.h"
