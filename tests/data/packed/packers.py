"""Quantises one module with its makers' library, and has that library unpack it again."""

import __future__

import ast
import contextlib
import functools
import importlib.util
import math
import runpy
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


@dataclass
class Packed:
    stored: dict[str, Tensor]  # by the last part of each name
    weight: Tensor  # [outputs][inputs], in the type that the library gives
    exact: Tensor | None = None  # in f32, where that type is too coarse for comparing logprobs


def source_of(path: str) -> Path:
    package, _, file = path.partition("/")
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin, f"install {package}"
    return Path(spec.origin).parent / file


@functools.cache
def parse(path: str) -> ast.Module:
    return ast.parse(source_of(path).read_text())


def borrow(path: str, *names: str, **scope: Any) -> SimpleNamespace:
    """Runs some definitions from a library's file. Importing these libraries whole takes compiled
    extensions, or an old transformers."""
    outermost_last = reversed(list(ast.walk(parse(path))))
    kinds = (ast.FunctionDef, ast.ClassDef)
    found = {node.name: node for node in outermost_last if isinstance(node, kinds)}
    module = ast.Module([found[name] for name in names], [])
    scope |= {"torch": torch, "nn": nn, "np": np, "math": math, "transformers": transformers}
    exec(compile(module, path, "exec", __future__.annotations.compiler_flag), scope)
    return SimpleNamespace(**scope)


def matrix_of(module: nn.Module) -> Tensor:
    return module.weight.data.T if isinstance(module, Conv1D) else module.weight.data


def awq(module: nn.Linear, group: int) -> Packed:
    search = borrow("awq/quantize/quantizer.py", "pseudo_quantize_tensor")
    gemm = borrow("awq/modules/linear/gemm.py", "WQLinear_GEMM", get_best_device=lambda: "cpu")
    unpack = SimpleNamespace(**runpy.run_path(str(source_of("awq/utils/packing_utils.py"))))
    settings = SimpleNamespace(group_size=group, zero_point=True, w_bit=4)
    module.weight.data, scales, zeros = search.pseudo_quantize_tensor(settings, module.weight.data)
    packed = gemm.WQLinear_GEMM.from_linear(module, 4, group, scales=scales.T, zeros=zeros.T)
    weight = unpack.dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, group).T
    assert torch.equal(weight, module.weight.data)
    return Packed(packed.state_dict(), weight)


def gptq_grids(
    module: nn.Module, bits: int, group: int, symmetric: bool, order_seed: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Rounds the module's weights, and gives the scales, the zeros and each column's group. A
    random order stands in for that of the activations."""
    library = borrow("auto_gptq/quantization/quantizer.py", "quantize", "Quantizer")
    weight = matrix_of(module)
    order = torch.arange(weight.shape[1])
    if order_seed is not None:
        order = torch.randperm(len(order), generator=torch.Generator().manual_seed(order_seed))
    groups = (order // (group if group > 0 else len(order))).int()
    scales, zeros = [], []
    for index in groups.unique():
        grid = library.Quantizer()
        grid.configure(bits, perchannel=True, sym=symmetric)
        part = weight[:, groups == index].float()
        grid.find_params(part, weight=True)
        weight[:, groups == index] = grid.quantize(part).to(weight.dtype)
        scales.append(grid.scale)
        zeros.append(grid.zero)
    return torch.cat(scales, 1), torch.cat(zeros, 1), groups


def auto_gptq(
    module: nn.Module, bits: int, group: int, symmetric: bool, order_seed: int | None
) -> Packed:
    library = borrow(
        "auto_gptq/nn_modules/qlinear/qlinear_cuda.py",
        "QuantLinear",
        _autogptq_cuda_available=False,
        autogptq_cuda_64=None,
        autogptq_cuda_256=None,
    )
    outputs, inputs = matrix_of(module).shape
    # As in the library's make_quant, there is always a bias.
    packed = library.QuantLinear(bits, group, inputs, outputs, True)
    packed.pack(module, *gptq_grids(module, bits, group, symmetric, order_seed))
    stored = packed.state_dict()
    packed.bias = None
    return Packed(stored, packed(torch.eye(inputs).half()).T)


def gptqmodel(
    module: nn.Module, bits: int, group: int, version: int, order_seed: int | None
) -> Packed:
    methods = ("pack_original", "dequantize_weight", "_dequantize_from_codes")
    methods += ("_init_wf_unsqueeze_buffers", "_wf_device")
    library = borrow(
        "gptqmodel/nn_modules/qlinear/__init__.py",
        *methods,
        t=torch,
        _ConvNd=nn.Conv2d,
        _torch_right_shift=torch.bitwise_right_shift,
        THREADPOOLCTL=SimpleNamespace(threadpool_limits=contextlib.nullcontext),
    )
    packed = type("Linear", (nn.Module,), {name: getattr(library, name) for name in methods})()
    vars(packed).update(
        bits=bits,
        maxq=2**bits - 1,
        in_features=module.weight.shape[1],
        planar=False,
        enable_wf_unsqueeze=True,
        pack_factor=32 // bits,
        pack_dtype_bits=32,
        pack_np_dtype=np.int32,
        pack_np_math_dtype=np.uint32,
        dequant_dtype=torch.int16,
        qzero_format=MagicMock(),
    )
    # Rows with no negative weight have zeros of 0, which the first version cannot store plainly.
    module.weight.data[1:3].abs_().mul_(0.2)
    packed.pack_original(module, *gptq_grids(module, bits, group, False, order_seed))
    weight = packed.dequantize_weight().T
    if version == 1:
        convert = borrow(
            "gptqmodel/utils/model.py",
            "convert_gptq_v2_to_v1_format_module",
            BaseQuantLinear=nn.Module,
            log=MagicMock(),
        )
        convert.convert_gptq_v2_to_v1_format_module(packed, MagicMock())
    return Packed(packed.state_dict(), weight)


def fp8(module: nn.Module, block: list[int] | None) -> Packed:
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = transformers.FineGrainedFP8Config(weight_block_size=block)
    quantizer = SimpleNamespace(quantization_config=config)
    named = Fp8Quantize(quantizer).convert({"m.weight": module.weight.data})
    stored = {name.removeprefix("m."): tensor for name, tensor in named.items()}
    weight = Fp8Dequantize(quantizer).convert(stored)["weight"]
    if block is None:
        stored["weight_scale_inv"] = stored["weight_scale_inv"].squeeze()  # as FP8Linear holds it
    return Packed(stored, weight)


def compressed_grids(weight: Tensor, args: Any) -> tuple[Tensor, Tensor]:
    """Scales and zeros, from the least and greatest weight of each block."""
    from compressed_tensors.quantization.utils import calculate_qparams

    height, width = {
        "tensor": weight.shape,
        "channel": (1, weight.shape[1]),
        "group": (1, args.group_size),
        "block": args.block_structure,
    }[args.strategy]
    blocks = [band.split(width, 1) for band in weight.split(height)]
    least, greatest = (
        torch.tensor([[pick(block) for block in band] for band in blocks], dtype=weight.dtype)
        for pick in (torch.min, torch.max)
    )
    scales, zeros = calculate_qparams(least, greatest, args)
    return (scales[0], zeros[0]) if args.strategy == "tensor" else (scales, zeros)


def compressed(module: nn.Module, scheme: Any) -> Packed:
    from compressed_tensors.compressors import BaseCompressor

    packer = BaseCompressor.get_value_from_registry(scheme.format)
    scales, zeros = compressed_grids(module.weight.data, scheme.weights)
    state = {**module.state_dict(), "weight_scale": scales, "weight_zero_point": zeros}
    if scheme.input_activations:
        state["input_scale"] = torch.ones(1, dtype=scales.dtype)
    stored = packer.compress(state, scheme)
    exact = packer.decompress({**stored, "weight_scale": scales.float()}, scheme)["weight"]
    return Packed(stored, packer.decompress(stored, scheme)["weight"], exact)


def compressed_with_order(module: nn.Module, args: Any, order_seed: int) -> Packed:
    """Needs compressed-tensors 0.9.4, since later versions dropped weight_g_idx."""
    from compressed_tensors.compressors import PackedQuantizationCompressor

    weight = module.weight.data
    order = torch.randperm(weight.shape[1], generator=torch.Generator().manual_seed(order_seed))
    groups = (order // args.group_size).int()
    scales, zeros = compressed_grids(weight[:, order.argsort()], args)
    packer = PackedQuantizationCompressor()
    stored = packer.compress_weight(weight, scales, args, zeros, groups)
    stored |= {"weight_scale": scales, "weight_g_idx": groups}
    return Packed(stored, packer.decompress_weight(stored, args))
