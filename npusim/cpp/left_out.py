"""The vendor's calls that npusim does not model. They compile, and say so when they are called."""

import re

_MATRIX_UNIT = "The matrix unit is left out"
_REASONS = {
    "Sorting is left out": """Concat Extract GetMrgSortResult GetSortLen GetSortOffset MrgSort MrgSort4 ProposalConcat
        ProposalExtract RpSort16 Sort Sort32 TopK""",
    _MATRIX_UNIT: """CrossCoreSetFlag CrossCoreWaitFlag Fixpipe InitConstValue LoadData LoadDataWithTranspose Mmad
        NotifyEvent SetFixpipeNz2ndFlag SetFixpipePreQuantFlag SetFmatrix SetHF32Mode SetHF32TransMode
        SetLoadDataBoundary SetLoadDataPaddingValue SetMMLayoutTransform WaitEvent""",
    "The steps of this library call are not public": """AdjustSoftMaxRes BatchNorm BitwiseAnd BitwiseNot BitwiseOr
        BitwiseXor ConfusionTranspose CumSum DeepNorm DropOut Fma Fmod GeGLU GroupNorm Hypot IsFinite IsInf IsNan
        LayerNormGrad LayerNormGradBeta LogSoftMax LogicalAnd LogicalAnds LogicalNot LogicalOr LogicalOrs LogicalXor
        Mean Normalize Pad PhiloxRandom ReGlu ReduceAll ReduceAny ReduceMean ReduceProd ReduceXorSum
        SelectWithBytesMask SimpleSoftMax SinCos SoftmaxFlash SoftmaxFlashV2 SoftmaxFlashV3 SoftmaxGrad
        SoftmaxGradFront TransData UnPad WelfordFinalize WelfordUpdate Where""",
    "Casts do not need it": """AtomicAdd AtomicCas AtomicExch AtomicMax AtomicMin BilinearInterpolation
        GetStoreAtomicConfig InitDetermineComputeWorkspace SetStoreAtomicConfig VectorPadding""",
}
LEFT_OUT = {name: reason for reason, names in _REASONS.items() for name in names.split()}
_FAMILIES = {"Matmul": _MATRIX_UNIT, "SIMT": "It is another programming model"}

_RAW_INTRINSIC = re.compile(
    r"""copy_(gm|ubuf|cbuf)_to_(gm|ubuf|cbuf)(_align(_b\d+|_v2)?)? | vconv_\w+2\w+ | vcmpvs?_\w\w | vcmp_\w\w
    | v(abs|adds?|and|axpy|brcb|cg?(add|max|min)|copy|cpadd|div|exp|gatherb?|ln|madd|maxs?|mins?|mla|muls?|not|or)
    | v(rec|reducev2|relu|rsqrt|sel|shl|shr|sqrt|sub|transpose) | vector_dup | scatter_vnchwconv_b\d+
    | get_(max_min_cnt|rsvd_cnt|cmpmask) | set_(cmpmask|va_reg_sb) | ffts_cross_core_sync | wait_flag_dev""",
    re.VERBOSE,
)


def is_raw_intrinsic(name: str) -> bool:
    return _RAW_INTRINSIC.fullmatch(name) is not None


def is_c_api(name: str) -> bool:
    return name.startswith("asc_") and name != "asc_vf_call"


def reason_for(name: str) -> str:
    if is_c_api(name):
        return "The C API is left out"
    if is_raw_intrinsic(name):
        return "The compiler's raw vector intrinsics are not documented"
    return (LEFT_OUT | _FAMILIES).get(name, "Few casts need it")
