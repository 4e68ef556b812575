"""Times models on a phone with `benchmark_model`."""

import os
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from absl import logging

from android_benchmark import qualcomm
from android_benchmark.adb import Adb, NoAnswer, Workspace
from android_benchmark.benchmark_model import (
    FOR_ONE_BINARY,
    IN_32_BITS,
    LITERT_VERSION,
    RunFailed,
    benchmark_flags,
    check_binary,
    check_passed_flags,
    complaint,
    flag_names,
    ignored_flags,
    official_binary,
    parse_timing,
)
from android_benchmark.device import (
    LIST_FREQUENCIES,
    Cooling,
    Heat,
    affinity_mask,
    choose_cores,
    parse_frequencies,
    parse_heat,
    parse_properties,
)
from android_benchmark.results import Results, Target
from android_benchmark.timing import ModelFile, Plan, Setting, Trial, Trials, read_models, run_rounds
from tilt_keras.core.cache import file_digest
from tilt_keras.core.errors import TiltError, UsageError

CANNOT_EXECUTE = (126, 127)
LOW_BATTERY_PERCENT = 20
ADVICE = {
    "CPU": "See whether it loads with --host.",
    "GPU": "--no-gpu leaves the GPU out.",
    "NPU": "See that the libraries of --npu fit this phone's chip and this benchmark_model.",
}


def time_on_phone(
    files: Sequence[str | os.PathLike[str]],
    plan: Plan | None = None,
    *,
    serial: str | None = None,
    binary: Path | None = None,
    gpu: bool = True,
    npu: str | os.PathLike[str] | None = None,
    cores: str = "all",
    cool_down_s: float = 120,
    flags: Sequence[str] = (),
) -> Results:
    """Raises TiltError if the phone cannot be used or is lost. A model that fails gets a row with an error.

    `npu` is a folder of Qualcomm's libraries.
    """
    plan = plan or Plan()
    check_passed_flags(flags)
    if npu is not None and (clashing := flag_names(flags) & {*qualcomm.FLAGS}):
        raise UsageError(f"--npu sets {', '.join(sorted(clashing))} itself.")
    models = read_models(files)
    libraries = [] if npu is None else qualcomm.find_libraries(Path(npu))
    adb = Adb(serial)
    phone = parse_properties(adb.shell("getprop").output)
    frequencies = parse_frequencies(adb.shell(LIST_FREQUENCIES).output)
    chosen = choose_cores(frequencies, cores)
    settings = plan.settings(len(chosen) or None, ["GPU"] * gpu + ["NPU"] * bool(libraries))
    program = binary or official_binary(phone.abis)
    check_binary(program, phone.abis)
    target = Target(
        kind="emulator" if phone.emulated or adb.serial.startswith("emulator-") else "phone",
        name=phone.model,
        processor=phone.soc,
        system=f"Android {phone.android}",
        abi=phone.abis[0],
        runtime=binary.name if binary else f"LiteRT {LITERT_VERSION} benchmark_model",
        details={
            "binary_sha256": file_digest(program),
            "max_khz": list(frequencies.values()),
            "cores": cores,
            "pinned_to": [] if cores == "all" else chosen,
            "flags": list(flags),
            "npu_libraries_sha256": {file.name: file_digest(file) for file in libraries},
        },
    )
    logging.info("%s", target)
    cooling = Cooling(lambda: _read_heat(adb), cool_down_s)

    with Workspace(adb, plan.timeout_s) as workspace:
        pinning = [] if cores == "all" else ["taskset", affinity_mask(chosen)]
        launcher = [*pinning, workspace.add(program, "benchmark_model")]
        # Under names of our own, so that no user's file name reaches the phone.
        graphs = {model: workspace.add(model.path, f"model-{model.number}.tflite") for model in models}
        # In a folder of their own, where the other rows cannot pick them up.
        pushed = [workspace.add(file, f"npu/{file.name}") for file in libraries]

        def time_in_turn(order: Sequence[ModelFile], setting: Setting) -> Iterator[Trial]:
            for model in order:
                before = cooling.wait()
                command = [*launcher, *benchmark_flags(graphs[model], model, setting, plan, flags)]
                if setting.chip == "NPU":
                    command = qualcomm.on_npu(command, posixpath.dirname(pushed[0]))
                trial = _run(workspace, command, setting, plan)
                after = _read_heat(adb)
                disturbed = "throttled" if before.throttled or after.throttled else None
                yield replace(trial, disturbed=disturbed, heat_before=before, heat_after=after)

        trials = run_rounds(models, settings, plan.rounds, time_in_turn)
    return Results.of(target, plan, trials, list(_notes(trials, cooling, len(chosen), flags)))


def _read_heat(adb: Adb) -> Heat:
    return parse_heat(adb.shell("dumpsys thermalservice").output, adb.shell("dumpsys battery").output)


def _run(workspace: Workspace, command: list[str], setting: Setting, plan: Plan) -> Trial:
    heading = f"$ {shlex.join(command)}\n"
    try:
        reply = workspace.run(command)
    except NoAnswer as hang:
        error = f"It had not finished after {plan.timeout_s:g} s. Raise --timeout or lower --runs if it is only slow."
        return Trial(heading + hang.output, error=error)
    if reply.status in CANNOT_EXECUTE or "CANNOT LINK EXECUTABLE" in reply.output:
        raise TiltError(
            f"The phone cannot start benchmark_model: {complaint(reply.output)} "
            "Pass a build for its ABI and Android version with --binary."
        )
    try:
        if reply.status:
            raise RunFailed(f"{complaint(reply.output)} Its exit status was {reply.status}.")
        return Trial(heading + reply.output, parse_timing(reply.output))
    except RunFailed as failure:
        return Trial(heading + reply.output, error=f"benchmark_model failed: {failure} {ADVICE[setting.chip]}")


def _notes(by_row: Trials, cooling: Cooling, cores: int, flags: Sequence[str]) -> Iterator[str]:
    trials = [trial for series in by_row.values() for trial in series]
    readings = [trial.heat_after for trial in trials if trial.heat_after]
    ignored = {flag for trial in trials for flag in ignored_flags(trial.log)}
    if missed := sorted(ignored - (FOR_ONE_BINARY - flag_names(flags))):
        yield f"This benchmark_model does not know {', '.join(missed)}, and ran without."
    if ignored.issuperset(IN_32_BITS):
        yield "This benchmark_model cannot be asked for 32 bits, so its GPU rows may be faster than an app."
    if any(heat.status is None for heat in readings):
        yield "The phone reports no thermal status, so throttled rounds may have gone unmarked."
    if cooling.gave_up:
        yield "Some runs began before the phone had cooled. Take it out of its case, or raise --cool-down."
    if any(heat.battery_percent is not None and heat.battery_percent < LOW_BATTERY_PERCENT for heat in readings):
        yield f"The battery was under {LOW_BATTERY_PERCENT}%, where phones may slow down. Charge it and run again."
    if cores and any(setting.threads > cores for _, setting in by_row):
        yield f"Some rows have more threads than the {cores} core(s) that they ran on."
