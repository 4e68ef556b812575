"""Rows of RoIAttn's Table 2, trained for the same steps with several seeds, and scored in Keras. It resumes."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

from tilt_keras.core.commands import make_parser, need_train_extra, number, run_program
from tilt_keras.core.files import replacing
from tilt_keras.detection.commands.train import data_source
from tilt_keras.detection.network.architecture import VARIANTS

PAPER_AP = {"baseline": 44.5, "attention": 45.4, "only-cls": 45.4, "only-reg": 45.4, "both": 45.8, "full": 46.0}


def main() -> None:
    parser = make_parser("python -m benchmarks.detector_ablation", __doc__)
    add = parser.add_argument
    add("data", type=data_source)
    add("--variants", nargs="+", choices=VARIANTS, default=["baseline", "attention", "full"])
    add("--steps", type=number(int, 1, 1e9), default=1000)
    add("--seeds", type=number(int, 1, 100), default=2)
    add("--runs", type=Path, default=Path("runs/ablation"))
    parser.set_defaults(run=run)
    run_program(parser)


def run(arguments: argparse.Namespace) -> int:
    need_train_extra("pycocotools")
    rows: dict[str, list[dict[str, float]]] = {variant: [] for variant in arguments.variants}
    for seed in range(arguments.seeds):
        for variant, row in rows.items():
            row.append(_scores(arguments, variant, seed))
    print("| Variant | AP by seed | AP | AP50 | AP75 | The paper's AP |\n|---|---|---|---|---|---|")
    for variant, row in rows.items():
        by_seed = ", ".join(f"{100 * scores['AP']:.1f}" for scores in row)
        means = (f"{100 * np.mean([scores[name] for scores in row]):.1f}" for name in ("AP", "AP50", "AP75"))
        print(f"| `{variant}` | {by_seed} | {' | '.join(means)} | {PAPER_AP[variant]} |")
    if arguments.seeds > 1:
        variance = np.mean([np.var([scores["AP"] for scores in row], ddof=1) for row in rows.values()])
        error, freedom = 100 * np.sqrt(2 * variance / arguments.seeds), len(rows) * (arguments.seeds - 1)
        print(f"\nBy the seeds, a gap between two rows has a standard error of {error:.1f} AP, on {freedom} d.f.")
    return 0


def _scores(arguments: argparse.Namespace, variant: str, seed: int) -> dict[str, float]:
    from tilt_keras.detection.network.roiattn import compiled
    from tilt_keras.detection.scoring import coco_scores, detect_all
    from tilt_keras.detection.task import DetectionTask, DetectorRequest
    from tilt_keras.training.runs import RunFolder
    from tilt_keras.training.train import TrainedRun, stored_settings, train

    folder = arguments.runs / f"{variant}-{seed}"
    request = DetectorRequest(data=arguments.data, steps=arguments.steps, variant=variant, seed=seed)
    if not RunFolder(folder).finished:
        train(DetectionTask, request, folder)
    trained = TrainedRun.open(DetectionTask, folder)
    stored_settings(DetectionTask, trained.folder, request)
    if not (file := folder / "scores.json").exists():
        detect = partial(trained.weights.canvas.detect, network=compiled(trained.weights.network()))
        validation = trained.data().validation
        with replacing(file) as unfinished:
            unfinished.write_text(json.dumps(coco_scores(validation, detect_all(detect, validation)).overall))
    return dict(json.loads(file.read_text()))


if __name__ == "__main__":
    main()
