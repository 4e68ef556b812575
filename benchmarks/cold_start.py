"""`tilt-keras predict` on one 12 MP JPEG in a new process, against a new process that only decodes it with Pillow."""

from benchmarks.processes import print_costs, run_python, tilted_photo

ROUNDS = 9


def main() -> None:
    file = tilted_photo()
    commands = {
        "Pillow decode": ("-c", "import sys, PIL.Image; PIL.Image.open(sys.argv[1]).load()", file),
        "predict": ("-m", "tilt_keras", "predict", file),
        "predict --fast": ("-m", "tilt_keras", "predict", "--fast", file),
    }
    rounds = [{name: run_python(*command) for name, command in commands.items()} for _ in range(1 + ROUNDS)]
    print_costs(list(commands), rounds[1:])


if __name__ == "__main__":
    main()
