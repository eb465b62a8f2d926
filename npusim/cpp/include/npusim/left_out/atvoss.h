// ATVOSS is left out. This is what a file gets from its headers without using it.
#pragma once
#include "npusim/arithmetic.h"

#ifdef __CCE_AICORE__
#include "kernel_operator.h"
#else
#include "npusim/host/tiling_base.h"
#endif
