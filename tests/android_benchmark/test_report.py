import json
import re
from xml.etree import ElementTree

from android_benchmark.report import save_report
from android_benchmark.timing import Trial


def test_a_report_never_overwrites_an_earlier_one(make_results, make_trial, tmp_path):
    results = make_results({"a": [make_trial(5)]})
    first = save_report(results, tmp_path)
    first.write_text("kept")
    assert len({first, save_report(results, tmp_path), save_report(results, tmp_path)}) == 3
    assert first.read_text() == "kept"


def test_a_report_is_stamped_and_links_every_raw_log(make_results, make_trial, tmp_path):
    page = save_report(make_results({"a": [make_trial(5), make_trial(6)], "b": [Trial("why", error="no")]}), tmp_path)
    record = json.loads((page.parent / "results.json").read_text())
    logs = re.findall(r'href="(logs/.*?)"', page.read_text("utf-8"))
    assert (record["format"], record["format_version"]) == ("tilt-keras benchmark", 1)
    assert logs == [trial["log"] for row in record["rows"] for trial in row["trials"]]
    assert [(page.parent / log).read_text() for log in logs] == ["a log of 5", "a log of 6", "why"]


def test_names_and_errors_stay_text(make_results, make_trial, tmp_path):
    page = save_report(make_results({"<script>&'\"": [make_trial(5)], "b": [Trial("", error="<img>")]}), tmp_path)
    assert not re.search("<script|<img", page.read_text("utf-8"))
    assert "<script>&'\"" in ElementTree.parse(page.parent / "chart.svg").getroot().itertext()


def test_the_chart_names_its_target_and_draws_bars_to_scale(make_results, make_trial, tmp_path):
    page = save_report(make_results({"a": [make_trial(5)], "b": [make_trial(10)]}), tmp_path)
    chart = (page.parent / "chart.svg").read_text("utf-8")
    short, long = (float(end) - float(start) for start, end in re.findall(r'"M([\d.]+) \d+H([\d.]+)"', chart))
    assert long == 2 * short
    assert "Emulator, not a phone" in chart
