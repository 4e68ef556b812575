"""The shipped int8 file against Keras's stock MobileNetV3-Large, on one thread of this computer."""

from android_benchmark import Plan, time_on_host
from tilt_keras.core.commands import need_train_extra
from tilt_keras.core.shipped import shipped_file
from tilt_keras.tilt.estimator import LiteRtNetwork


def main() -> None:
    need_train_extra()
    from benchmarks.baseline_models import stock_mobilenet

    shipped = shipped_file("tilt_int8.tflite")
    size = LiteRtNetwork(shipped).size
    kinds = dict.fromkeys([(224, True), (224, False), (size, True)])
    baselines = [stock_mobilenet(side, int8=int8) for side, int8 in kinds]
    results = time_on_host([shipped, *baselines], Plan(threads=(1,), rounds=5))
    medians = [row.figures.typical_ms for row in results.rows if row.figures]
    if results.failures():
        raise SystemExit("\n".join(results.failures()))
    print(f"This computer, not a phone, one thread. {shipped.name} takes {medians[0]:.2f} ms, which is")
    for file, milliseconds in zip(baselines, medians[1:], strict=True):
        print(f"{medians[0] / milliseconds:6.2f} × {file.name} ({milliseconds:.2f} ms)")


if __name__ == "__main__":
    main()
