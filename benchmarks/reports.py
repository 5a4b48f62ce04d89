"""The tables over the workloads. Each checks the results that it times."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from . import markdown, measure, workloads
from .workloads import Call, Workload

PEERS = ("torchvision", "onnxruntime", "grid_sample", "loop")
Row = TypeVar("Row")


def check(
    name: str,
    got: Sequence[Tensor],
    expected: Sequence[Tensor],
    mismatch: float = 0.0,
    allowed: float | None = None,
) -> None:
    for ours, theirs in zip(got, expected, strict=True):
        # grid_sample rounds positions once more, by up to 1e-4 px; half types round the result.
        tolerance = allowed or (1e-3 if ours.element_size() != 2 else 2e-2)
        ours, theirs = ours.float(), theirs.float()
        wrong = ~((ours - theirs).abs() <= tolerance * max(1.0, theirs.abs().max().item()))
        if wrong.float().mean() > mismatch:
            raise SystemExit(f"{name}: {int(wrong.sum())} of {wrong.numel()} elements differ")


def remaining(rows: Iterable[Row], options: Namespace) -> Iterator[Row]:
    """Those that no earlier process began."""
    for row in list(rows)[options.rows_begun.value :]:
        options.rows_begun.value += 1
        yield row


def each_workload(options: Namespace) -> Iterator[tuple[str, Workload]]:
    for name in remaining(options.only or workloads.WORKLOADS, options):
        yield name, workloads.make(name, options.device, odd=options.odd, small=options.rehearse)


def has_gpu_columns(options: Namespace) -> bool:
    return options.device == "cuda" or options.rehearse


def time_ms(tasks: Mapping[str, measure.Task], options: Namespace) -> dict[str, float]:
    if options.rehearse:
        return {
            who: measure.seconds_per_call(task, 1, options.device) * 1e3
            for who, task in tasks.items()
        }
    return measure.median_ms(tasks, options.rounds, options.device)


def backward_task(call: Call, maps: Sequence[Tensor], cotangent: Tensor) -> measure.Task:
    leaves = [each.detach().requires_grad_() for each in maps]
    return partial(torch.autograd.grad, call(*leaves), leaves, cotangent, retain_graph=True)


def both_passes(
    calls: Mapping[str, Call], maps: Sequence[Tensor], cotangent: Tensor
) -> dict[str, measure.Task]:
    """Each call under its name, and its backward pass under "<name> back"."""
    tasks: dict[str, measure.Task] = {who: partial(call, *maps) for who, call in calls.items()}
    return tasks | {f"{who} back": backward_task(f, maps, cotangent) for who, f in calls.items()}


def _peers(workload: Workload) -> dict[str, Call]:
    return {name: call for name, call in workload.peers.items() if call}


def extra_megabytes(task: measure.Task, results: Sequence[Tensor], device: str) -> str:
    extra = measure.peak_bytes(task, device) - sum(each.nbytes for each in results)
    return f"{max(extra, 0) / 1e6:.0f}"


def forward(options: Namespace) -> None:
    markdown.header("Forward", "ms", *PEERS, "floor ms", "over floor", "extra MB")
    for name, workload in each_workload(options):
        calls = {"ours": workload.ours, **_peers(workload)}
        tasks = {who: partial(call, *workload.maps) for who, call in calls.items()}
        crops = tasks["ours"]()
        for peer in _peers(workload):
            check(
                f"{name}, {peer}", [crops], [tasks[peer]()], workload.mismatch, workload.tolerance
            )
        ms = time_ms({**tasks, "floor": measure.floor_task(workload)}, options)
        ratios = [markdown.ratio(ms.get(peer), ms["ours"]) for peer in PEERS]
        extra = extra_megabytes(tasks["ours"], [crops], options.device)
        markdown.row(
            name, ms["ours"], *ratios, ms["floor"], markdown.ratio(ms["ours"], ms["floor"]), extra
        )


def deterministically(task: measure.Task) -> object:
    torch.use_deterministic_algorithms(True)
    try:
        return task()
    finally:
        torch.use_deterministic_algorithms(False)


def backward(options: Namespace) -> None:
    peers = [peer for peer in PEERS if peer not in ("onnxruntime", "loop")]
    slowdowns = ["with box gradients", *["deterministic"] * has_gpu_columns(options)]
    markdown.header("Backward", "ms", *peers, *(f"cost {each}" for each in slowdowns), "extra MB")
    for name, workload in each_workload(options):
        if not workload.differentiable:
            continue
        cotangent = torch.randn_like(workload.ours(*workload.maps))
        calls = {"ours": workload.ours} | {k: v for k, v in _peers(workload).items() if k in peers}
        tasks = {who: backward_task(call, workload.maps, cotangent) for who, call in calls.items()}
        if "deterministic" in slowdowns:
            tasks["deterministic"] = partial(deterministically, tasks["ours"])
        gradients = tasks["ours"]()
        for who in list(tasks)[1:]:
            check(f"{name}, {who}", gradients, tasks[who](), workload.mismatch)
        if workload.with_box_grad:
            x = workload.maps[0].detach().requires_grad_()
            crops, boxes = workload.with_box_grad(x)
            tasks[slowdowns[0]] = partial(
                torch.autograd.grad, crops, [x, boxes], cotangent, retain_graph=True
            )
        ms = time_ms(tasks, options)
        ratios = [markdown.ratio(ms.get(who), ms["ours"]) for who in (*peers, *slowdowns)]
        markdown.row(
            name, ms["ours"], *ratios, extra_megabytes(tasks["ours"], gradients, options.device)
        )


def channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def formats(options: Namespace) -> None:
    """Forward time of other inputs, as a share of that of contiguous float32."""
    converters = {
        "channels_last": channels_last,
        "bfloat16": Tensor.bfloat16,
        "uint8": lambda x: (x * 20 + 128).byte(),
        "float16 channels_last": lambda x: channels_last(x.half()),
    }
    on_gpu = has_gpu_columns(options)  # where torchvision has half kernels worth comparing with
    markdown.header(
        "Forward time", "float32 ms", *converters, *["torchvision, last format"] * on_gpu
    )
    for name, workload in each_workload(options):
        if not workload.differentiable:
            continue
        tasks = {"float32": partial(workload.ours, *workload.maps)}
        for title, convert in converters.items():
            maps = [convert(each) for each in workload.maps]
            tasks[title] = partial(workload.ours, *maps)
            check(
                f"{name}, {title}",
                [tasks[title]()],
                [workload.ours(*(each.float().contiguous() for each in maps))],
            )
        if on_gpu and "torchvision" in workload.peers:
            tasks["torchvision"] = partial(workload.peers["torchvision"], *maps)
        ms = time_ms(tasks, options)
        shares = [f"{ms[title] / ms['float32']:.2f}" for title in converters]
        markdown.row(
            name,
            ms["float32"],
            *shares,
            *[markdown.ratio(ms.get("torchvision"), ms[title])] * on_gpu,
        )
