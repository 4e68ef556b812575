from tilt_keras.core.interrupts import start_program


def main() -> None:
    start_program("android_benchmark.cli")


if __name__ == "__main__":
    main()
