// Reading tiling data in a kernel. The build adds these to any program that uses one and does not define it.
#pragma once

#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling) \
    Struct name;                                          \
    npusim::read_tiling(name, tiling);
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(npusim_tiling_struct, name, tiling)
#define GET_TILING_DATA_MEMBER(Struct, member, name, tiling) \
    decltype(Struct::member) name;                           \
    npusim::read_tiling(name, tiling, __builtin_offsetof(Struct, member));
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, name, tiling)  \
    GET_TILING_DATA_WITH_STRUCT(Struct, npusim_##name, tiling) \
    Struct* name = &npusim_##name;
