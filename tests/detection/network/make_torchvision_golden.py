"""Writes torchvision_golden.npz, last with torchvision 0.28.0 and torch 2.13.0, which are too large to be dependencies.

With both installed, from the checkout's root: python -m tests.detection.network.make_torchvision_golden
"""

from pathlib import Path

import numpy as np
import torch
import torchvision
from torchvision.models.detection._utils import BoxCoder

from tests.detection.random_boxes import random_boxes

golden = {"torchvision_version": torchvision.__version__}

rng = np.random.default_rng(1)
features, regions = rng.normal(size=(2, 12, 17, 5)).astype(np.float32), random_boxes(rng, (2, 50), 150, 90) - 30
golden |= {"features": features, "regions": regions}
for samples in (1, 2, 3):
    theirs = torch.tensor(features.transpose(0, 3, 1, 2), requires_grad=True)
    aligned = torchvision.ops.roi_align(theirs, list(torch.tensor(regions)), 7, 1 / 8, samples, aligned=True)
    aligned.square().sum().backward()
    # One channel of each region, in turn, keeps the file small. The gradient depends on all of them.
    golden[f"aligned_{samples}"] = aligned.detach().numpy()[np.arange(100), np.arange(100) % 5]
    golden[f"gradient_{samples}"] = theirs.grad.permute(0, 2, 3, 1).numpy()

rng = np.random.default_rng(0)
wanted, references = random_boxes(rng, (2, 500))
deltas = rng.normal(0, 12, (500, 4)).astype(np.float32)
golden |= {"wanted": wanted, "references": references, "deltas": deltas}
coder = BoxCoder((10, 10, 5, 5))
golden["encoded"] = coder.encode_single(torch.tensor(wanted), torch.tensor(references)).numpy()
golden["decoded"] = coder.decode_single(torch.tensor(deltas), torch.tensor(references)).numpy()

rng = np.random.default_rng(0)
found, scores, groups = random_boxes(rng, (1, 900), 40), rng.random((1, 900), np.float32), rng.integers(4, size=900)
golden |= {"found": found, "scores": scores, "groups": groups}
for iou_limit in (0.5, 0.7):
    kept = torchvision.ops.batched_nms(*map(torch.tensor, (found[0], scores[0], groups)), iou_limit)
    golden[f"kept_{iou_limit}"] = kept.numpy()

np.savez_compressed(Path(__file__).with_name("torchvision_golden.npz"), **golden)
