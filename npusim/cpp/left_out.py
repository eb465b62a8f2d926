"""The vendor's calls that npusim does not model. They compile, and say so when they are called."""

_REASONS = {
    "Sorting is left out": """Concat Extract GetMrgSortResult GetSortLen GetSortOffset MrgSort MrgSort4 ProposalConcat
        ProposalExtract RpSort16 Sort Sort32 TopK""",
    "The matrix unit is left out": """CrossCoreSetFlag CrossCoreWaitFlag Fixpipe InitConstValue LoadData Mmad
        NotifyEvent SetFixpipeNz2ndFlag SetHF32Mode WaitEvent""",
    "The steps of this library call are not public": """BatchNorm CumSum DeepNorm DropOut Fma Fmod GeGLU GroupNorm
        IsFinite IsInf IsNan LogSoftMax Mean Normalize PhiloxRandom ReGlu ReduceAll ReduceAny ReduceMean ReduceProd
        SelectWithBytesMask SimpleSoftMax SinCos SoftmaxFlash SoftmaxFlashV2 SoftmaxGrad SoftmaxGradFront UnPad
        WelfordFinalize WelfordUpdate Where""",
    "Casts do not need it": """AtomicAdd AtomicCas AtomicExch AtomicMax AtomicMin BilinearInterpolation
        InitDetermineComputeWorkspace VectorPadding""",
}
LEFT_OUT = {name: reason for reason, names in _REASONS.items() for name in names.split()}

_RAW = """copy_gm_to_ubuf copy_ubuf_to_gm copy_ubuf_to_ubuf dcci get_max_min_cnt get_rsvd_cnt vabs vadd
    vadds vand vbrcb vcadd vcgadd vcgmax vcmax vcmin vcopy vdiv vector_dup vexp vmax vmul vmuls vor vreducev2 vsqrt
    vsub"""
RAW_INTRINSICS = dict.fromkeys(_RAW.split(), "The compiler's raw vector intrinsics are not documented")


def is_c_api(name: str) -> bool:
    return name.startswith("asc_") and name != "asc_vf_call"


def reason_for(name: str) -> str:
    if is_c_api(name):
        return "The C API is left out"
    return LEFT_OUT.get(name) or RAW_INTRINSICS.get(name) or "Few casts need it"
