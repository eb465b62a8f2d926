"""Autocast by torch_npu's lists, for tensors that are really on the CPU or the meta device.

Like the real one, it works in the dispatcher, above autograd, so that it also sees the operators that others call and
its conversions have gradients. It borrows the dispatch key and the settings of a device type that nothing else uses,
and switches that key on for every tensor.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, reduce, wraps
from typing import Any
from unittest.mock import patch

import torch

from npusim.pytorch.card import call, card, device_of, map_tensors, setting, tensors_in

BORROWED, _KEY = "ipu", torch._C.DispatchKey.AutocastIPU

TO_LOW_TYPE = """_convolution convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv linear
    addbmm baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention"""
TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss cosine_embedding_loss
    nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss
    multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist
    pdist cdist renorm logsumexp"""
GIVEN_FLOAT32 = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm"
TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put tensordot scatter_add"
REFUSED = "binary_cross_entropy"

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class _State(threading.local):
    def __init__(self) -> None:
        self.inside_operator = False  # the operators that a listed one calls are left alone
        self.weights: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # by id: a leaf and its converted copy


_state = _State()


def _is_eligible(tensor: torch.Tensor) -> bool:
    is_on_card = call.place == "card" or not card.in_use or not tensor.is_cpu or device_of(tensor) is not None
    return is_on_card and tensor.is_floating_point() and tensor.dtype != torch.float64


def _converted(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == dtype or not _is_eligible(tensor):
        return tensor
    is_weight = tensor.dtype == torch.float32 and tensor.requires_grad and tensor.is_leaf and not tensor._is_view()
    if not is_weight or not torch.is_autocast_cache_enabled() or torch.is_inference_mode_enabled():
        return tensor.to(dtype)
    if id(tensor) not in _state.weights or _state.weights[id(tensor)][1].dtype != dtype:
        with torch.enable_grad():  # a later use may need the gradient
            _state.weights[id(tensor)] = tensor, tensor.to(dtype)
    return _state.weights[id(tensor)][1]


def _to_low_type(operator: Any, arguments: Arguments) -> Arguments:
    return map_tensors(partial(_converted, torch.get_autocast_dtype(BORROWED)), arguments)


def _to_float32(operator: Any, arguments: Arguments) -> Arguments:
    return map_tensors(partial(_converted, torch.float32), arguments)


def _to_widest(operator: Any, arguments: Arguments) -> Arguments:
    types = [each.dtype for each in tensors_in(*arguments[0]) if _is_eligible(each)]
    return map_tensors(partial(_converted, reduce(torch.promote_types, types)), arguments) if types else arguments


def _given_float32(operator: Any, arguments: Arguments) -> Arguments:
    args, kwargs = arguments
    names = [each.name for each in operator._schema.arguments]
    if "dtype" not in names:  # some forms of norm
        return _to_float32(operator, arguments)
    position = names.index("dtype")
    given = args[position] if position < len(args) else kwargs.get("dtype")
    if given is not None or not _is_eligible(args[0]):
        return arguments
    return args[:position], kwargs | {"dtype": torch.float32}


def _refuse(operator: Any, arguments: Arguments) -> Arguments:
    if not any(map(_is_eligible, tensors_in(*arguments[0]))):
        return arguments
    raise RuntimeError(
        "Autocast on the card refuses binary_cross_entropy and BCELoss, which are unsafe in 16 bits. "
        "Pass the logits to binary_cross_entropy_with_logits or BCEWithLogitsLoss."
    )


_POLICIES = {
    TO_LOW_TYPE: _to_low_type,
    TO_FLOAT32: _to_float32,
    GIVEN_FLOAT32: _given_float32,
    TO_WIDEST: _to_widest,
    REFUSED: _refuse,
}


def _kernel(operator: Any, policy: Callable[[Any, Arguments], Arguments]) -> Callable[..., Any]:
    name, own_key = operator.overloadpacket.__name__, torch._C.DispatchKeySet(_KEY)

    def run(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(own_key), torch._C.DisableTorchFunction():
            if _state.inside_operator or call.hidden:
                return operator(*args, **kwargs)
            with setting(_state, inside_operator=True):
                with setting(call, autocasting=name):
                    new_args, new_kwargs = policy(operator, (args, kwargs))
                gave_type = new_kwargs.get("dtype") != kwargs.get("dtype") and torch.float32 not in args[1:]
                with setting(call, autocasting=name if gave_type else ""):
                    return operator(*new_args, **new_kwargs)

    return run


@cache
def _register() -> list[Any]:
    """The kernels do nothing unless their key is switched on, so they are never removed."""
    fallback, library = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    fallback.fallback(torch.library.fallthrough_kernel, _KEY.name)
    for names, policy in _POLICIES.items():
        for name in names.split():
            packet = getattr(torch.ops.aten, name)
            for operator in (getattr(packet, overload) for overload in packet.overloads()):
                if torch._C._dispatch_has_kernel(operator.name()) and not operator._schema.is_mutable:
                    library.impl(operator, _kernel(operator, policy), _KEY.name)
    return [fallback, library]


@contextmanager
def autocast_in_thread() -> Iterator[None]:
    _register()
    before = torch._C._dispatch_tls_is_dispatch_key_included(_KEY)
    torch._C._dispatch_tls_set_dispatch_key_included(_KEY, True)
    try:
        yield
    finally:
        torch._C._dispatch_tls_set_dispatch_key_included(_KEY, before)


def _translated(function: Any) -> Any:
    """One of torch's autocast settings, whose first argument is a device type. Without one, it is CUDA's."""

    @wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        if "device_type" in kwargs:
            args = kwargs.pop("device_type"), *args
        elif not (args and isinstance(args[0], str)):
            args = "cuda", *args
        name = BORROWED if args[0].partition(":")[0] in card.autocast_names else args[0]
        return function(name, *args[1:], **kwargs)

    return translated


@contextmanager
def autocast_settings() -> Iterator[None]:
    """Makes `torch.autocast` and its settings take the card's names."""
    construct, clear = torch.autocast.__init__, torch.clear_autocast_cache
    cast_inputs = torch.amp.autocast_mode._cast

    def construct_for_card(self: Any, device_type: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if not isinstance(device_type, str) or device_type.partition(":")[0] not in card.autocast_names:
            construct(self, device_type, dtype, *args, **kwargs)
            return
        if dtype is None and device_type == "cpu" and not torch.is_autocast_enabled(BORROWED):
            dtype = torch._C.get_autocast_dtype("cpu")  # the script's type is kept; only the lists change
        construct(self, BORROWED, dtype, *args, **kwargs)
        self.device = device_type

    def cast_inputs_on_card(value: Any, device_type: str, dtype: torch.dtype) -> Any:
        """For `custom_fwd`, which compares the tensors' device type with its own."""
        if not isinstance(value, torch.Tensor) or device_type not in card.autocast_names:
            return cast_inputs(value, device_type, dtype)
        return cast_inputs(value, value.device.type, dtype)

    def clear_weights() -> None:
        _state.weights.clear()
        clear()

    with ExitStack() as stack:
        for name in ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype"):
            stack.enter_context(patch.object(torch, name, _translated(getattr(torch, name))))
        is_available = _translated(torch._C._is_autocast_available)
        stack.enter_context(patch.object(torch._C, "_is_autocast_available", is_available))
        stack.enter_context(patch.object(torch.autocast, "__init__", construct_for_card))
        stack.enter_context(patch.object(torch, "clear_autocast_cache", clear_weights))
        stack.enter_context(patch.object(torch.amp.autocast_mode, "_cast", cast_inputs_on_card))
        stack.callback(_state.weights.clear)
        yield


@contextmanager
def adopting_cpu_autocast() -> Iterator[None]:
    """A CPU autocast region that is already open goes over to the card's lists."""
    if not torch._C.is_autocast_enabled("cpu"):
        yield
        return
    torch._C.set_autocast_enabled("cpu", False)
    try:
        with torch.autocast(BORROWED, torch._C.get_autocast_dtype("cpu")):
            yield
    finally:
        torch._C.set_autocast_enabled("cpu", True)
