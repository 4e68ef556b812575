"""What can be checked of the Gradle project without Android's SDK: its sources, its keep rules and its manifests."""

import re
from xml.etree import ElementTree

import pytest

ANDROID = "{http://schemas.android.com/apk/res/android}"
LITERT = "com/google/ai/edge/litert/"
ELEMENT_TYPE, LAYOUT = f"L{LITERT}TensorType$ElementType;", f"L{LITERT}TensorType$Layout;"
# Each FindClass, GetMethodID and GetStaticFieldID in litert/kotlin/src/main/jni of LiteRT 2.2.0.
LOOKED_UP = {
    ("LiteRtException", "<init>", "(ILjava/lang/String;)V"),
    ("TensorBufferRequirements", "<init>", "([II[I)V"),
    ("TensorType", "<init>", f"({ELEMENT_TYPE}{LAYOUT})V"),
    ("TensorType$Layout", "<init>", "([I)V"),
    ("TensorType$Layout", "<init>", "([I[I)V"),
    *(("TensorType$ElementType", name, ELEMENT_TYPE) for name in ("INT", "FLOAT", "INT8", "BOOLEAN", "INT64")),
}
FOR_SERVICES = ["FOREGROUND_SERVICE", "FOREGROUND_SERVICE_DATA_SYNC"]


def activities(project):
    manifest = ElementTree.parse(project / "sample/src/main/AndroidManifest.xml")
    return [f"tiltkeras.sample{activity.get(f'{ANDROID}name')}" for activity in manifest.iter("activity")]


def test_every_kotlin_file_compiles_and_the_manifests_activities_exist(project, library, sample):
    compiled = {file.stem.removesuffix("Kt") for folder in (library, sample) for file in folder.rglob("*.class")}
    assert {file.stem for file in project.glob("*/src/**/*.kt")} <= compiled
    assert [(sample / f"{name.replace('.', '/')}.class").is_file() for name in activities(project)] == [True, True]


@pytest.mark.parametrize(("with_rules", "expected"), [(True, LOOKED_UP), (False, set())], ids=["rules", "no rules"])
def test_what_litert_looks_up_survives_minifying_only_by_the_keep_rules(
    tools, project, library, sample, tmp_path, with_rules, expected
):
    rules = [
        *(f"-injars '{classes}'(tiltkeras/**,com/**)" for classes in (library, sample)),
        f"-outjars '{tmp_path}/app/'",
        "-libraryjars '<java.home>/jmods/java.base.jmod'(!**.jar;!module-info.class)",
        f"-libraryjars '{tools.stdlib}'(kotlin/**.class)",
        f"-libraryjars '{tools.android}'(android/**.class)",
        "-dontwarn org.jetbrains.annotations.**",
        *(f"-keep class {name}" for name in activities(project)),
        *[f"-include '{project}/tiltkeras/consumer-rules.pro'"] * with_rules,
    ]
    (tmp_path / "app.pro").write_text("\n".join(rules))
    tools.java("proguard.ProGuard", f"@{tmp_path}/app.pro")

    listing = tools.run("javap", "-p", "-s", *(tmp_path / "app").rglob("*.class"))
    kept = {
        (owner, "<init>" if "." in name else name, descriptor)
        for owner, members in re.findall(r"(?:class|interface) \S*\.([\w$]+)[^{]*\{(.*?)\}", listing, re.DOTALL)
        for name, descriptor in re.findall(r"([\w.$]+)(?:\(.*)?;\s+descriptor: (\S+)", members)
    }
    assert kept & LOOKED_UP == expected
    assert not (tmp_path / "app/tiltkeras/TiltEstimator.class").exists()


@pytest.mark.parametrize("apps_own", [[], FOR_SERVICES], ids=["no service", "a service"])
def test_the_merged_manifest_has_foreground_permissions_only_if_the_app_declares_them(
    tools, project, tmp_path, apps_own
):
    def manifest(package, text, permissions=(), marker=""):
        """Gradle fills in the package."""
        asked = "".join(f'<uses-permission android:name="android.permission.{name}" {marker}/>' for name in permissions)
        file = tmp_path / f"{package}.xml"
        file.write_text(re.sub(r"<manifest (.*?)>", rf'<manifest package="{package}" \1>{asked}', text))
        return file

    empty = f'<manifest xmlns:android="{ANDROID[1:-1]}" xmlns:tools="http://schemas.android.com/tools"></manifest>'
    app = manifest("some.app", empty, ["CAMERA", *apps_own], 'tools:node="replace"')
    module = manifest("tiltkeras.library", (project / "tiltkeras/src/main/AndroidManifest.xml").read_text())
    libraries = f"{module}:{manifest('com.google.ai.edge.litert', empty, FOR_SERVICES)}"
    tools.java("com.android.manifmerger.Merger", "--main", app, "--libs", libraries, "--out", tmp_path / "merged.xml")
    asked = ElementTree.parse(tmp_path / "merged.xml").iter("uses-permission")
    # Gradle's call of the merger also drops the markers themselves, which its command line leaves.
    kept = [one.get(f"{ANDROID}name").rpartition(".")[2] for one in asked if "remove" not in one.attrib.values()]
    assert kept == ["CAMERA", *apps_own]
