import datetime
import sys

import pytest
import torch
from torch import distributed, multiprocessing, nn

import roi_align
import roi_ops


class Detector(nn.Module):
    """Each convolution is reached only through an ROI op; the coarse level never has boxes."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolutions = nn.ModuleList(nn.Conv2d(2, 4, 3, padding=1) for _ in range(4))
        self.head = nn.Linear(4, 1)

    def forward(self, x, boxes):
        fine, coarse, pooled, cropped = (each(x) for each in self.convolutions)
        crops = roi_ops.multiscale_roi_align([fine, coarse], [boxes], 4, [1, 1 / 16])
        crops = crops + roi_ops.roi_pool(pooled, [boxes], 4)
        crops = crops + roi_align.RoIAlign(4, 4)(cropped, boxes, torch.zeros(len(boxes)))
        return self.head(crops).square().sum()


def batch(rank):
    torch.manual_seed(rank)
    return torch.randn(1, 2, 12, 12), torch.tensor([[1.0, 2, 9, 8], [3, 3, 5, 11]])[: 2 * rank]


def train(rank, folder):
    distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(seconds=60), 2, rank
    )
    model = nn.parallel.DistributedDataParallel(Detector())
    for _ in range(2):  # unused parameters are reported at the second step
        model.zero_grad()
        model(*batch(rank)).backward()
    torch.save([each.grad for each in model.parameters()], folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the loopback interface has no fixed name")
@pytest.mark.thorough
def test_one_rank_without_boxes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    multiprocessing.spawn(train, (tmp_path,), nprocs=2)
    model = Detector()
    (sum(model(*batch(rank)) for rank in (0, 1)) / 2).backward()
    for rank in (0, 1):
        torch.testing.assert_close(
            torch.load(tmp_path / f"{rank}.pt"), [each.grad for each in model.parameters()]
        )
