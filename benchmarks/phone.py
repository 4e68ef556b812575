"""`make benchmark`: stock MobileNetV3, the paper's SA-MobileNet and the shipped files through `android-benchmark`."""

import subprocess
import sys

from tilt_keras.core.commands import need_train_extra
from tilt_keras.core.shipped import shipped_file


def main() -> None:
    need_train_extra()
    from benchmarks.baseline_models import paper_model, stock_mobilenet

    print("Preparing the models to compare with. The first time takes about a minute.", file=sys.stderr)
    models = [stock_mobilenet(224, int8=False), stock_mobilenet(224, int8=True), paper_model()]
    models += [shipped_file(f"tilt_{kind}.tflite") for kind in ("fp16", "int8", "photo")]
    models.append(shipped_file("tilt_int8.tflite", "mini"))
    sys.exit(subprocess.call([sys.executable, "-m", "android_benchmark", *map(str, models), *sys.argv[1:]]))


if __name__ == "__main__":
    main()
