import ast
import re
import zipfile

import pytest
from ai_edge_litert import schema_py_generated as schema

from tilt_keras import angles
from tilt_keras.core.shipped import shipped_file
from tilt_keras.photos import geometry
from tilt_keras.tilt import decision, estimator


def test_the_constants_are_exactly_pythons(drop_in):
    block = re.search(r"object Constants \{(.*?)\n\}", drop_in.read_text("utf-8"), re.DOTALL)[1]
    as_python = re.sub(r"mapOf\((.*)\)", r"{\1}", block).replace(" to ", ": ")
    in_kotlin = {name: ast.literal_eval(value) for name, value in re.findall(r"val (\w+) = (.*)", as_python)}
    in_python = {
        name: value
        for module in (angles, estimator, decision)
        for name, value in vars(module).items()
        if name.isupper() and not isinstance(value, str) and name != "SHORT_SIDE" and "EAGER" not in name
    }
    assert in_kotlin == in_python | {"NEGLIGIBLE_DEG": geometry.NEGLIGIBLE_DEG}


@pytest.mark.parametrize("file", ["tilt_int8.tflite", "tilt_fp16.tflite"])
def test_tensors_are_looked_up_by_the_names_that_the_shipped_files_have(drop_in, file):
    signature = schema.Model.GetRootAs(shipped_file(file).read_bytes()).SignatureDefs(0)
    key = signature.SignatureKey()
    asked = re.findall(rb'get(\w+)TensorType\("(\w+)", "(\w+)"\)', drop_in.read_bytes())
    assert asked == [(b"Input", signature.Inputs(0).Name(), key), (b"Output", signature.Outputs(0).Name(), key)]


def test_only_the_estimator_and_the_bitmap_functions_use_android_or_litert(jar):
    with zipfile.ZipFile(jar) as archive:
        classes = {name: archive.read(name) for name in archive.namelist() if name.startswith("tiltkeras/")}
    users = {re.split(r"[/$.]", name)[1] for name, code in classes.items() if re.search(b"android/|com/google/", code)}
    assert users == {"TiltEstimator", "TiltEstimatorKt"}
