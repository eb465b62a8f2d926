// The bounds-checked functions of C11's annex K that the vendor's host code uses.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define EOK 0
typedef int errno_t;

inline errno_t memset_s(void* to, size_t room, int value, size_t count) {
    if (!to || count > room) return ERANGE;
    memset(to, value, count);
    return EOK;
}

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) {
    if (!to || !from || count > room) return ERANGE;
    memcpy(to, from, count);
    return EOK;
}
