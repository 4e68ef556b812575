"""Write level copies of photos. Originals are never changed, and a photo is turned only when that should improve it."""

import argparse
import os
from collections import Counter
from pathlib import Path

from absl import logging

from tilt_keras.core.arguments import add_estimator_flags, add_paths, print_line, user_path, with_progress
from tilt_keras.core.commands import number
from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.photos.finding import PhotoFinder, kind_of

PLAIN_OPTIONS = ("model", "fast", "any_angle", "keep_frame", "changed_only", "dry_run", "update_sidecars")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add = parser.add_argument
    add("-o", "--output", type=user_path, metavar="DIR", help="the folder for the copies; a dry run needs none")
    add("--dry-run", action="store_true", help="write no photo; with -o, write angles.csv there")
    add("--csv", type=user_path, metavar="FILE", help="write each photo's turn to this file, to edit for --angles")
    report = "write a page to review and correct the turns in (default FILE: report.html in the output folder)"
    add("--report", nargs="?", const=True, type=user_path, metavar="FILE.html", help=report)
    add("--changed-only", action="store_true", help="do not copy the photos that are left alone")
    add("--keep-frame", action="store_true", help="keep the whole picture, with empty corners, instead of cropping")
    editor = parser.add_argument_group("handing the turns to a photo editor").add_argument
    editor("--sidecars", action="store_true", help="write no pixels, but NAME.xmp for Lightroom and darktable")
    editor("--pp3", action="store_true", help="with --sidecars, also write RawTherapee's NAME.EXT.pp3")
    update = "with --sidecars and the photos' own folder as -o, add the turns to sidecars that you already have"
    editor("--update-sidecars", action="store_true", help=update)
    overrule = parser.add_argument_group("overruling the judgement").add_argument
    overrule("--eager", action="store_true", help="apply the best guess, unless a photo has no clear up")
    overrule("--max-angle", type=number(float, 0, 180), default=180.0, metavar="DEG", help="make no larger turn")
    overrule("--min-confidence", type=number(float, 0, 1), metavar="P", help="the confidence that any turn needs")
    overrule("--quarter-turns-only", action="store_true", help="only set photos upright, as for scanned slides")
    overrule("--angles", type=user_path, metavar="FILE", help="make exactly the turns of an edited dry-run CSV")
    add_estimator_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilt_keras.core.outputs import find_sources
    from tilt_keras.tilt.decision import Rules
    from tilt_keras.tilt.straightening.angles_file import read_decisions, write_angles
    from tilt_keras.tilt.straightening.companions import Companions
    from tilt_keras.tilt.straightening.job import Options
    from tilt_keras.tilt.straightening.library import straighten_files
    from tilt_keras.tilt.straightening.report import summary, write_report
    from tilt_keras.tilt.straightening.sidecars import write_sidecars

    _check(arguments)
    rules = Rules(arguments.max_angle, arguments.min_confidence, arguments.quarter_turns_only, arguments.eager)
    if arguments.angles and rules != Rules():
        raise UsageError("--angles gives every turn itself, so it takes no other flag that overrules.")
    sidecars = (".xmp",) * arguments.sidecars + (".pp3",) * arguments.pp3
    options = Options(rules=rules, sidecars=sidecars, **{name: getattr(arguments, name) for name in PLAIN_OPTIONS})
    finder = PhotoFinder(excluded=arguments.output, every_raw=True)
    sources = find_sources(arguments.paths, finder.find)
    companions, named = Companions().shared_out(source.file for source in sources), set(arguments.paths)
    finder.skipped -= Counter(kind_of(file) for photo in companions.keys() - named for file in companions[photo])
    if finder.skipped:
        logging.info(finder.skipped_summary())
    if not sources:
        raise TiltError("Found no photos.")
    decisions = arguments.angles and read_decisions(arguments.angles, sources)

    outcomes = []
    order = (sources, arguments.output, options, decisions, arguments.workers)
    work = write_sidecars(*order) if sidecars else straighten_files(*order, companions)
    for outcome in with_progress(work, len(sources)):
        print_line(outcome.record(), outcome.sentence(options.dry_run), arguments.json)
        outcomes.append(outcome)
    logging.info(summary(outcomes, options.dry_run))

    if table := arguments.csv or (options.dry_run and arguments.output and arguments.output / "angles.csv"):
        table = write_angles(table, outcomes)
        logging.info("To overrule, edit turned_deg in %s and run again with --angles.", table)
    if arguments.report:
        page = (arguments.output or Path()) / "report.html" if arguments.report is True else arguments.report
        logging.info("To review the turns, open %s", write_report(page, outcomes, options, arguments.workers))
    return int(any(outcome.error for outcome in outcomes))


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.output and not arguments.dry_run:
        raise UsageError("Name an output folder with -o, or use --dry-run.")
    if arguments.output and arguments.output.exists() and not arguments.output.is_dir():
        raise UsageError(f"-o takes a folder, and {arguments.output} is a file.")
    if (arguments.pp3 or arguments.update_sidecars) and not arguments.sidecars:
        raise UsageError("--pp3 and --update-sidecars go with --sidecars.")
    if arguments.sidecars and arguments.keep_frame:
        raise UsageError("--sidecars takes no --keep-frame: a sidecar's crop cuts nothing off for good.")
    for path in arguments.paths:
        if arguments.output and not arguments.sidecars and path.resolve() == arguments.output.resolve():
            raise UsageError(f"{path} is both the input and the output. Name another folder with -o.")
    for file in (arguments.csv, arguments.report if isinstance(arguments.report, Path) else None):
        if file and not os.access(next(folder for folder in file.absolute().parents if folder.exists()), os.W_OK):
            raise TiltError(f"{file} cannot be written.")
    if isinstance(arguments.report, Path) and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report takes a name that ends in .html, or none. It was given {arguments.report}.")
