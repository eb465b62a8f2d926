// Ascend C's device API, for a host compiler and npusim.
#ifndef NPUSIM_KERNEL_OPERATOR_H
#define NPUSIM_KERNEL_OPERATOR_H

#include <string.h>

#include "npusim/copies.h"
#include "npusim/core.h"
#include "npusim/library.h"
#include "npusim/macros.h"
#include "npusim/queues.h"
#include "npusim/scalar.h"
#include "npusim/tensor_lists.h"
#include "npusim/vector.h"
#ifdef NPUSIM_REGISTERS
#include "npusim/registers/arranging.h"
#include "npusim/registers/indexed.h"
#include "npusim/registers/unaligned.h"
#endif

// In place of this line, the build declares the vector calls that the program names.
struct npusim_vector_calls;
#endif

// Again at each inclusion, since the program may have included <cassert> since the last.
#undef assert
#define assert(...) ascendc_assert(__VA_ARGS__)
