from tilt_keras.core.interrupts import start_program


def main() -> None:
    start_program("tilt_keras.detection.commands")


if __name__ == "__main__":
    main()
