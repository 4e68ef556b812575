import os
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.stand_ins import sky

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
HUNG_SECONDS = 120
needs_groups = pytest.mark.skipif(os.name == "nt", reason="signals a process group, as a terminal does")


@pytest.fixture
def start(tmp_path):
    """Starts a command as its installed script does, in a process group of its own. `first` runs in each process."""
    started = []

    def run(program, *arguments, first="", stdout=subprocess.PIPE):
        module, function = PROJECT["scripts"][program].split(":")
        (tmp_path / "script.py").write_text(f"from {module} import {function}\nif __name__ == '__main__': {function}()")
        (tmp_path / "sitecustomize.py").write_text(f"import os, signal, sys\n{first}")
        call = [sys.executable, "script.py", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, CHECKOUT)))}
        streams = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(call, cwd=tmp_path, env=environment, start_new_session=True, **streams))
        return started[-1]

    yield run
    for process in started:
        process.kill()


@pytest.fixture(params=["straighten", "detect"])
def long_call(request, tmp_path, stand_in, stand_in_detector):
    (tmp_path / "in").mkdir()
    sky(6).save(tmp_path / "photo.jpg")
    for number in range(500):
        os.link(tmp_path / "photo.jpg", tmp_path / f"in/{number}.jpg")
    program, model = ("tilt-keras", stand_in) if request.param == "straighten" else ("roiattn", stand_in_detector)
    return program, request.param, "in", "-o", "out", "--model", model, "--workers", 2


def ending(process):
    """Returns once the workers, which share its stdout, have ended too."""
    _, errors = process.communicate(timeout=HUNG_SECONDS)
    return process.returncode, errors


@pytest.mark.parametrize("program", PROJECT["scripts"])
def test_each_command_states_its_version(start, program):
    process = start(program, "--version")
    assert process.stdout.read() == f"{program} {PROJECT['version']}\n"
    assert ending(process) == (0, "")


@needs_groups
@pytest.mark.parametrize("program", PROJECT["scripts"])
def test_ctrl_c_while_the_first_library_loads_is_quiet(start, program):
    first = """
def press(event, details):
    if event == "import" and details[0] in ("absl", "numpy", "PIL", "tqdm", "psutil"):
        os.killpg(0, signal.SIGINT)
sys.addaudithook(press)
"""
    assert ending(start(program, "--help", first=first)) == (130, "")


@needs_groups
def test_ctrl_c_while_a_worker_starts_is_quiet(start, long_call):
    first = "if '--multiprocessing-fork' in sys.orig_argv: os.killpg(0, signal.SIGINT)"
    assert ending(start(*long_call, first=first)) == (130, "")


@needs_groups
def test_ctrl_c_again_and_again_stops_the_run_and_leaves_only_whole_files(start, long_call, tmp_path):
    process = start(*long_call)
    assert process.stdout.readline()
    for _ in range(200):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.005)
    assert ending(process) == (130, "")
    assert len({file.read_bytes() for file in (tmp_path / "out").glob("*.jpg")}) == 1


@pytest.mark.skipif(os.name == "nt", reason="limits the size of files")
@pytest.mark.parametrize("long_call", ["detect"], indirect=True)
def test_a_write_that_finds_no_room_names_its_file(start, long_call, tmp_path):
    first = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); sys.dont_write_bytecode = True"
    status, errors = ending(start(*long_call, first=first))
    assert (status, errors.count("\n")) == (1, 1) and "for out/0.jpg" in errors
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_is_sent_to_a_full_disk_is_one_error(start, stand_in, tmp_path):
    sky().save(tmp_path / "a.jpg")
    with open("/dev/full", "w") as full:
        process = start("tilt-keras", "predict", "a.jpg", "--model", stand_in, stdout=full)
    assert ending(process) == (1, "tilt-keras: [Errno 28] No space left on device: 'stdout'\n")


def test_running_out_of_memory_anywhere_is_one_error(start):
    first = """
def refuse(event, details):
    if event == "os.scandir" and str(details[0]) == "photos":
        raise MemoryError
sys.addaudithook(refuse)
"""
    process = start("tilt-keras", "predict", "photos", first=first)
    assert ending(process) == (1, "tilt-keras: Out of memory. Close other programs, and try again.\n")
