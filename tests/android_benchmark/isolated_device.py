"""Plays a device for one run of android-benchmark, and prints what happened as JSON.

adbd is a root shell without a password that listens on TCP and vsock. So this runs only as the first process of new
network, mount and PID namespaces, and before it starts adb or adbd it enters a chroot and forbids vsock. When it
exits, the kernel ends everything that it started.

The job in its argument has `adb`, `work` and `arguments`, and may have:
  addresses  what the adb server connects to; two names for the one adbd make two devices
  program    what takes the arguments, in the place of android-benchmark
  env        more variables for the command and the device's shell
  once_hung  "interrupt", "terminate" or "unplug", done when the stand-in binary hangs
"""

import ctypes
import errno
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

PORT = 6520
HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
GETPROP = """printf '[%s]: [%s]\\n' ro.product.model 'Stand-in' ro.soc.model none ro.build.version.release 15 \
ro.product.cpu.abi "${DEVICE_ABI:-arm64-v8a}" ro.boot.qemu 1"""
# Throttles once the stand-in binary has run THROTTLE_AFTER times.
DUMPSYS = """[ "$1" = battery ] && exec printf 'Current Battery Service state:\\n  temperature: 300\\n'
echo "Thermal Status: $(( $(wc -l <"$WORK/calls") >= ${THROTTLE_AFTER:-999} ))" """


def forbid_vsock():
    allow, fail_with, equals = 0x7FFF0000, 0x00050000, 4
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint32(allow)))
    first_argument_is_vsock = struct.pack("IIQQ", 0, equals, socket.AF_VSOCK, 0)
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    if seccomp.seccomp_rule_add_array(rules, fail_with | errno.EPROTONOSUPPORT, call, 1, first_argument_is_vsock):
        sys.exit("The seccomp rule was refused.")
    seccomp.seccomp_load(rules)
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        if error.errno == errno.EPROTONOSUPPORT:
            return
    sys.exit("The seccomp filter is not in force.")


def start_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def enter_chroot(work, adb):
    """The system is visible read-only, and only the test's own folder can be written."""
    root = work / "root"
    root.mkdir()

    def mount(target, *how):
        inside = root / Path(target).relative_to("/")
        inside.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", *how, inside], check=True)

    mount("/", "-t", "tmpfs", "none")
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for folder in sorted({"/usr", sys.prefix, sys.base_prefix, str(CHECKOUT), str(adb)}):
        mount(folder, "--bind", "-o", "ro", folder)
    (work / "device").mkdir()
    mount(work, "--bind", work)
    mount("/data/local/tmp", "--bind", work / "device")
    mount("/proc", "-t", "proc", "-o", "ro", "none")
    for name in ("dev", "etc", "tmp", "home"):
        (root / name).mkdir(exist_ok=True)
    for name in ("null", "urandom"):
        (root / "dev" / name).touch()
        subprocess.run(["mount", "--bind", f"/dev/{name}", root / "dev" / name], check=True)
    os.chroot(root)
    os.chdir(work)


def furnish(work):
    """What Android has and Linux lacks. The last core is the only big one."""
    Path("/etc/hosts").write_text("127.0.0.1 localhost\n")
    Path("/etc/passwd").write_text("root:x:0:0::/home:/bin/sh\n")
    Path("/system/bin").mkdir(parents=True)
    for name, script in {"getprop": GETPROP, "dumpsys": DUMPSYS}.items():
        Path("/system/bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("/system/bin", name).chmod(0o755)
    cores = os.sched_getaffinity(0)
    for core in cores:
        folder = Path(f"/sys/devices/system/cpu/cpu{core}/cpufreq")
        folder.mkdir(parents=True)
        (folder / "cpuinfo_max_freq").write_text("2800000\n" if core == max(cores) else "1800000\n")
    (work / "calls").touch()
    (work / "stand_in").write_text(f"#!{sys.executable}\n{(HERE / 'stand_in_benchmark.py').read_text()}")


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    sys.exit("The device never reached the expected state.")


def listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def main(job):
    if os.getpid() != 1 or any(name != "lo" and state.isup for name, state in psutil.net_if_stats().items()):
        sys.exit("This runs only under unshare -n -m -p -f.")
    work, adb = Path(job["work"]), Path(job["adb"])
    forbid_vsock()
    start_loopback()
    enter_chroot(work, adb)
    furnish(work)
    libraries = [*adb.glob("usr/lib/*-linux-gnu"), *adb.glob("usr/lib/*-linux-gnu/android"), f"{sys.base_prefix}/lib"]
    env = {
        "PATH": f"{adb}/usr/lib/android-sdk/platform-tools:/system/bin:/usr/bin",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "PYTHONPATH": str(CHECKOUT),
        "HOME": "/home",
        "WORK": str(work),
        "TILT_CACHE": str(work / "cache"),
        "ADBD_PORT": str(PORT),
        "ADB_MDNS": "0",
    } | job.get("env", {})
    adbd = subprocess.Popen(["adbd"], env=env, stdout=sys.stderr)
    wait_for(listening)
    for address in job.get("addresses", ["127.0.0.1"]):
        subprocess.run(["adb", "connect", f"{address}:{PORT}"], env=env, stdout=sys.stderr, check=True)

    # A shell that starts the tests in the background leaves SIGINT ignored, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = subprocess.Popen(
        [*job.get("program", [sys.executable, "-m", "android_benchmark"]), *job["arguments"]],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    if event := job.get("once_hung"):
        wait_for(lambda: (work / "hung").exists() or command.poll() is not None)
        if event == "unplug":
            adbd.kill()
        elif event == "interrupt":
            os.killpg(command.pid, signal.SIGINT)
        else:
            command.terminate()
    stdout, stderr = command.communicate()
    stand_ins = [one for one in psutil.process_iter(["cmdline"]) if "--graph=" in " ".join(one.info["cmdline"] or [])]
    outcome = {
        "status": command.returncode,
        "stdout": stdout,
        "stderr": stderr,
        "calls": [json.loads(line) for line in (work / "calls").read_text().splitlines()],
        "left_running": len(psutil.wait_procs(stand_ins, timeout=0.5)[1]),
        "left_files": os.listdir("/data/local/tmp"),
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
