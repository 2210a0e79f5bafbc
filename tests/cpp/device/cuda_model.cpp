#include "cuda_sim/language.h"
