// What host code asks about library calls.
#pragma once
#include <tuple>

#include "npusim/host/platform.h"
#include "npusim/host/tiling_data.h"
#include "npusim/left_out/matrix_tiling.h"

namespace npusim {

// Library calls need no scratch here, so each asks for the least that a buffer can be.
constexpr uint32_t SCRATCH_BYTES = 32;

// Sets those of a call's last arguments that are for its answer.
template <class... Arguments>
void set_last_two(uint32_t first_value, uint32_t second_value, Arguments&&... arguments) {
    auto all = std::forward_as_tuple(arguments...);
    std::get<sizeof...(arguments) - 2>(all) = first_value;
    std::get<sizeof...(arguments) - 1>(all) = second_value;
}

}  // namespace npusim

namespace ge {

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}
    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t axis) const { return dims_.at(axis); }
    std::vector<int64_t> GetDims() const { return dims_; }
    int64_t GetShapeSize() const {
        int64_t size = !dims_.empty();
        for (int64_t each : dims_) size *= each;
        return size;
    }

private:
    std::vector<int64_t> dims_;
};

}  // namespace ge

namespace AscendC {

// Only the shape matters here. The rest of the record says how the vendor's library would split the work.
inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, SoftMaxTiling& tiling) {
    tiling.srcK = shape.GetDim(shape.GetDimNum() - 1);
    tiling.srcSize = shape.GetShapeSize();
    tiling.srcM = tiling.srcK ? tiling.srcSize / tiling.srcK : 0;
}

inline bool GetRmsNormTilingInfo(const ge::Shape& shape, const ge::Shape& original, uint32_t, uint32_t,
                                 RmsNormTiling& tiling, bool = false) {
    tiling.bLength = shape.GetDim(0);
    tiling.sLength = shape.GetDim(1);
    tiling.hLength = shape.GetDim(2);
    tiling.originalHLength = original.GetDim(2);
    tiling.reciprocalOfHLength = 1.0f / tiling.originalHLength;
    return true;
}

inline void GetLayerNormNDTilingInfo(const ge::Shape& shape, uint32_t, uint32_t, bool, LayerNormTiling& tiling) {
    tiling.bLength = shape.GetDim(0);
    tiling.sLength = shape.GetDim(1);
    tiling.hLength = shape.GetDim(2);
    tiling.originalHLength = shape.GetDim(shape.GetDimNum() - 1);
}

}  // namespace AscendC

namespace optiling {
using ::LayerNormTiling, ::RmsNormTiling, ::SoftMaxTiling, ::TCubeTiling;
}

// In place of this line, the build declares the functions that give the scratch space of library calls.
struct npusim_scratch_sizes;
