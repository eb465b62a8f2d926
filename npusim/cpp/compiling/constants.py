"""Constants that a kernel can use without defining them. Other programs give these names to their own."""

import re

# The vendor's headers have these beyond the documented ones.
_UNDOCUMENTED = {
    "B8_BYTE_SIZE": 1,
    "B16_BYTE_SIZE": 2,
    "B32_BYTE_SIZE": 4,
    "B64_BYTE_SIZE": 8,
    "B8_DATA_NUM_PER_BLOCK": 32,
    "B8_DATA_NUM_PER_REPEAT": 256,
    "B64_DATA_NUM_PER_REPEAT": 32,
    "BLOCK_CUBE": 16,
    "BRCB_BROADCAST_NUMBER": 8,
    "BYTE_PER_FRACTAL": 512,
    "DEFAULT_BLOCK_SIZE": 256,
    "DEFAULT_C0_SIZE": 32,
    "DEFAULT_DATA_COPY_NBURST": 1,
    "DEFAULT_DATA_COPY_STRIDE": 0,
    "FLOAT_NUM_PER_BLK": 8,
    "FLOAT_REPEAT_SIZE": 64,
    "HALF_FACTOR": 2,
    "HALF_NUM_PER_BLK": 16,
    "HALF_REPEAT_SIZE": 128,
    "INT4_TWO": 2,
    "K_MAX_SHAPE_DIM": 8,
    "MAX_REPEAT_FLOAT_SIZE": 64 * 255,
    "MAX_REPEAT_HALF_SIZE": 128 * 255,
    "ONE_BLK_HALF_NUM": 16,
    "ONE_BLOCK_SIZE": 32,
    "ONE_BYTE_BIT_SIZE": 8,
    "ONE_REPEAT_FLOAT_SIZE": 64,
    "ONE_REPEAT_HALF_SIZE": 128,
    "TMP_UB_SIZE": 8192,
    "VECTOR_REG_WIDTH_2XVL": 512,
}
# Its compiler has those of the raw intrinsics, and its headers bring in those of <climits> and <cfloat>.
_GLOBAL = {
    "SINGLE_CACHE_LINE": "0",
    "ENTIRE_DATA_CACHE": "1",
    "CACHELINE_ALL": "0",
    "CACHELINE_UB": "1",
    "CACHELINE_OUT": "2",
    "CACHELINE_ATOMIC": "3",
    "DSB_ALL": "0",
    "DSB_DDR": "1",
    "DSB_UB": "2",
    "DSB_SEQ": "3",
    "INT_MAX": "std::numeric_limits<int>::max()",
    "INT_MIN": "std::numeric_limits<int>::min()",
    "UINT_MAX": "std::numeric_limits<unsigned>::max()",
    "FLT_MAX": "std::numeric_limits<float>::max()",
    "FLT_MIN": "std::numeric_limits<float>::min()",
    "FLT_EPSILON": "std::numeric_limits<float>::epsilon()",
}


def constants_for(code: str) -> str:
    """Definitions of those that the code uses and does not define."""

    def is_wanted(name: str) -> bool:
        return name in code and not re.search(rf"\b{name}\s*(=[^=]|\{{)", code)

    inside = [f"constexpr int32_t {name} = {value};" for name, value in _UNDOCUMENTED.items() if is_wanted(name)]
    outside = [f"constexpr auto {name} = {value};" for name, value in _GLOBAL.items() if is_wanted(name)]
    return f"namespace AscendC {{ {' '.join(inside)} }} {' '.join(outside)} "
