"""The figures that sum up a set of angle errors."""

import numpy as np

THRESHOLDS_DEG = (1, 2, 5, 10)


def error_scores(errors_deg: np.ndarray, interval_deg: float | None = None) -> dict[str, float]:
    """Mean and median error, and the share (0 to 1) within each threshold and the interval I."""
    limits = sorted({*THRESHOLDS_DEG, *([] if interval_deg is None else [interval_deg])})
    shares = {f"within_{limit:g}": float(np.mean(errors_deg <= limit)) for limit in limits}
    return {"mean_deg": float(np.mean(errors_deg)), "median_deg": float(np.median(errors_deg))} | shares
