#include "ascendc/host_api/tiling/template_argument.h"

struct AbsTilingData {
    int64_t total = 0, ubBytes = 0;
};

struct ShortTilingData {
    int16_t unused, total;
};

ASCENDC_TPL_ARGS_DECL(Abs, ASCENDC_TPL_DATATYPE_DECL(OUT, C_DT_FLOAT, C_DT_INT32),
                      ASCENDC_TPL_UINT_DECL(factor, ASCENDC_TPL_4_BW, ASCENDC_TPL_UI_MIX, 1, 1, 3, 10),
                      ASCENDC_TPL_BOOL_DECL(negates, 0, 1));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_BOOL_SEL(negates, 0), ASCENDC_TPL_TILING_STRUCT_SEL(AbsTilingData)),
                ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_UINT_SEL(factor, ASCENDC_TPL_UI_RANGE, 1, 1, 10),
                                     ASCENDC_TPL_BOOL_SEL(negates, 1), ASCENDC_TPL_TILING_STRUCT_SEL(ShortTilingData)));
