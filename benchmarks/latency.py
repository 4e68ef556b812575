"""The shipped int8 files against Keras's stock MobileNetV3-Large, on one thread of this computer."""

from android_benchmark import Plan, time_on_host
from tilt_keras.core.commands import need_train_extra
from tilt_keras.core.shipped import SHIPPED_TILT_MODELS, shipped_file
from tilt_keras.tilt.estimator import ONE_PASS_MODEL, LiteRtNetwork


def main() -> None:
    need_train_extra()
    from benchmarks.baseline_models import stock_mobilenet

    shipped = [shipped_file(ONE_PASS_MODEL, name) for name in SHIPPED_TILT_MODELS]
    kinds = dict.fromkeys([(224, True), (224, False), (LiteRtNetwork(shipped[0]).size, True)])
    baselines = [stock_mobilenet(side, int8=int8) for side, int8 in kinds]
    results = time_on_host([*shipped, *baselines], Plan(threads=(1,), rounds=5))
    medians = [row.figures.typical_ms for row in results.rows if row.figures]
    if results.failures():
        raise SystemExit("\n".join(results.failures()))
    print("This computer, not a phone, one thread.")
    for name, ours in zip(SHIPPED_TILT_MODELS, medians, strict=False):
        print(f"{name} takes {ours:.2f} ms, which is")
        for file, theirs in zip(baselines, medians[len(shipped) :], strict=True):
            print(f"{ours / theirs:7.3f} × {file.name} ({theirs:.2f} ms)")


if __name__ == "__main__":
    main()
