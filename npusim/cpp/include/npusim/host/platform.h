// Core counts and memory sizes, for host code.
#pragma once

#include <string>
#include <vector>

#include "npusim/bridge.h"
#include "npusim/host/graph.h"

namespace npusim {

struct Platform {
    int64_t vector_cores, cube_cores, ub_bytes, l2_bytes, gm_bytes, reserved_workspace_bytes, soc_version, architecture;
};

inline Platform platform() {
    ask("platform");
    return *static_cast<const Platform*>(answer().data);
}

}  // namespace npusim

enum class NpuArch : uint32_t {
    DAV_1001 = 1001,
    DAV_2002 = 2002,
    DAV_2201 = 2201,
    DAV_3002 = 3002,
    DAV_3003 = 3003,
    DAV_3102 = 3102,
    DAV_3113 = 3113,
    DAV_3510 = 3510,
    DAV_5102 = 5102,
    DAV_RESV = 0xFFFF
};

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

struct PlatFormInfos {
    uint32_t GetCoreNum() const { return npusim::platform().vector_cores; }
    uint32_t GetCoreNumByType(const std::string& type) const {
        return type == "VectorCore" ? GetCoreNum() : npusim::platform().cube_cores;
    }
    bool GetPlatformRes(const std::string&, const std::string& key, std::string& value) const {
        static const char* const FAMILIES[] = {"Ascend910", "Ascend910B", "Ascend310P", "Ascend310B", "Ascend950"};
        if (key != "Short_SoC_version" && key != "NpuArch") return false;
        npusim::Platform chip = npusim::platform();
        value = key == "NpuArch" ? std::to_string(chip.architecture) : FAMILIES[chip.soc_version];
        return true;
    }
    bool GetPlatformResWithLock(const std::string& section, const std::string& key, std::string& value) const {
        return GetPlatformRes(section, key, value);
    }
    void GetLocalMemSize(LocalMemType memory, uint64_t& size) const {
        npusim::Platform chip = npusim::platform();
        size = 0;
        if (memory == LocalMemType::UB) size = chip.ub_bytes;
        if (memory == LocalMemType::L2) size = chip.l2_bytes;
        if (memory == LocalMemType::HBM) size = chip.gm_bytes;
    }
};

}  // namespace fe

namespace platform_ascendc {

using CoreMemType = fe::LocalMemType;
enum class SocVersion {
    ASCEND910,
    ASCEND910B,
    ASCEND310P,
    ASCEND310B,
    ASCEND950,
    ASCEND910_95 = ASCEND950,
    ASCEND910_55,
    AS31XM1,
    ASCEND031,
    ASCEND035,
    ASCEND310,
    ASCEND610,
    ASCEND610Lite,
    ASCEND910_93,
    BS9SX1A,
    BS9SX2A,
    HI3796CV300CS,
    HI3796CV300ES,
    MC61AM21A,
    MC62CM12A,
    SD3403,
    KIRINX90,
    KIRIN9030,
    ASCEND350,
    RESERVED_VERSION = 99999
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(const fe::PlatFormInfos*) {}
    uint32_t GetCoreNum() const { return npusim::platform().vector_cores; }
    uint32_t GetCoreNumAiv() const { return GetCoreNum(); }
    uint32_t GetCoreNumAic() const { return npusim::platform().cube_cores; }
    uint32_t GetCoreNumVector() const { return 0; }
    uint32_t GetLibApiWorkSpaceSize() const { return npusim::platform().reserved_workspace_bytes; }
    uint32_t GetVecRegLen() const { return 256; }
    void GetCoreMemSize(const CoreMemType& memory, uint64_t& size) const {
        fe::PlatFormInfos().GetLocalMemSize(memory, size);
    }
    SocVersion GetSocVersion() const { return static_cast<SocVersion>(npusim::platform().soc_version); }
    NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(npusim::platform().architecture); }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cube_cores, uint32_t vector_cores) const {
        if (!cube_cores || !vector_cores || cube_cores > vector_cores) return slices;
        uint32_t ratio = vector_cores / cube_cores;
        return (slices + ratio - 1) / ratio;
    }
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC only(nullptr);
        return &only;
    }
};

}  // namespace platform_ascendc
