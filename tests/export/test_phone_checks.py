import json
from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tilt_keras.core.errors import TiltError
from tilt_keras.core.shipped import shipped_file
from tilt_keras.export.conversion import with_explicit_transposes
from tilt_keras.export.export import export
from tilt_keras.export.phone_checks import PhoneChecks, check_for_phones
from tilt_keras.models.tilt_network import build_tilt_network
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt import export as exporting
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.export import convert
from tilt_keras.tilt.presets import PRESETS


def one_op(name, inputs, output, options=None, custom=None):
    """A file of one op. An input is a shape, with -1 for an open axis, or an array for a constant."""
    buffers, tensors = [schema.BufferT()], []
    for operand in (*inputs, output):
        is_constant = isinstance(operand, np.ndarray)
        shape = operand.shape if is_constant else operand
        buffers.append(schema.BufferT(data=np.float32(operand).ravel().view(np.uint8) if is_constant else None))
        sides = [abs(side) for side in shape]
        tensors.append(schema.TensorT(shape=sides, shapeSignature=list(shape), buffer=len(tensors) + 1, name="tensor"))
    operator = schema.OperatorT(inputs=list(range(len(inputs))), outputs=[len(inputs)], builtinOptions=options)
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    fed = [index for index, operand in enumerate(inputs) if not isinstance(operand, np.ndarray)]
    graph = schema.SubGraphT(tensors=tensors, inputs=fed, outputs=[len(inputs)], operators=[operator])
    number = getattr(schema.BuiltinOperator, name)
    code = schema.OperatorCodeT(builtinCode=number, deprecatedBuiltinCode=min(number, 127), customCode=custom)
    builder = flatbuffers.Builder()
    model = schema.ModelT(version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
    ends = [schema.TensorMapT("pixels", index) for index in fed], [schema.TensorMapT("probabilities", len(inputs))]
    model.signatureDefs = [schema.SignatureDefT(*ends, signatureKey="serving_default")]
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run(content, *arrays):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(details["index"], np.float32(array))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


MAP = (1, 4, 4, 3)
FLEX = one_op("CUSTOM", [MAP], MAP, custom="FlexErf")
OPEN_BATCH = one_op("RELU", [(-1, 4, 4, 3)], (-1, 4, 4, 3))
ADJOINT = one_op("BATCH_MATMUL", [(1, 2, 3), (1, 4, 3)], (1, 2, 4), schema.BatchMatMulOptionsT(adjY=True))
GPU_FAULTS = {
    "CUMSUM is not known to run on the GPU": one_op("CUMSUM", [MAP], MAP),
    "RELU has a tensor of more than 4 axes": one_op("RELU", [(1, *MAP)], (1, *MAP)),
    "RELU has a tensor whose first axis is not 1": one_op("RELU", [(16, 3)], (16, 3)),
    "MUL has operands of unequal rank": one_op("MUL", [MAP, (1, 3)], MAP),
    "ADD has operands of unequal rank": one_op("ADD", [MAP, np.ones((4, 4, 3))], MAP),
    "SOFTMAX has a beta other than 1": one_op("SOFTMAX", [(1, 9)], (1, 9), schema.SoftmaxOptionsT(beta=0.5)),
    "BATCH_MATMUL has an adjoint flag": ADJOINT,
    "BATCH_MATMUL has a constant operand other than a matrix on the right": one_op(
        "BATCH_MATMUL", [np.ones((1, 2, 3)), (1, 3, 4)], (1, 2, 4), schema.BatchMatMulOptionsT()
    ),
}


@pytest.mark.parametrize("fault", GPU_FAULTS)
def test_a_gpu_fault_is_named_and_leaves_the_file_fit_for_the_cpu(fault):
    checks = check_for_phones(GPU_FAULTS[fault])
    assert (checks.faults(needs_gpu=True), checks.faults(needs_gpu=False)) == ([fault], [])
    assert str(checks) == f"built-in ops only, static shapes, for the CPU only ({fault})"
    assert not checks.record()["gpu_compatible"]


@pytest.mark.parametrize("other", [np.ones(()), np.ones(3), np.ones(MAP), (1, 1, 1, 3)])
def test_scaling_by_a_number_by_channel_or_at_equal_rank_suits_the_gpu(other):
    assert str(check_for_phones(one_op("MUL", [MAP, other], MAP))) == "built-in ops only, static shapes, GPU-compatible"


@pytest.mark.parametrize(("adjoint_x", "adjoint_y"), [(False, True), (True, False), (True, True)])
def test_explicit_transposes_give_the_same_product_without_adjoint_flags(adjoint_x, adjoint_y):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(1, 2, 3)), rng.normal(size=(1, 3, 4))
    fed = (left.mT if adjoint_x else left, right.mT if adjoint_y else right)
    options = schema.BatchMatMulOptionsT(adjX=adjoint_x, adjY=adjoint_y)
    content = with_explicit_transposes(one_op("BATCH_MATMUL", [array.shape for array in fed], (1, 2, 4), options))
    assert check_for_phones(content).faults(needs_gpu=True) == []
    np.testing.assert_allclose(run(content, *fed), left @ right, atol=1e-5)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_presets_float16_file_suits_the_gpu_in_full(preset):
    network = build_tilt_network(preset.architecture, preset.phases[-1].size, batch=1)
    alphas = [weight for weight in network.weights if weight.name == "alpha"]
    assert bool(alphas) == bool(preset.architecture.attention)
    for alpha in alphas:
        alpha.assign(0.5)  # at 0, the converter may drop the attention
    content = convert(network, "float16", temperature=0.9)
    assert check_for_phones(content).faults(needs_gpu=True) == []
    model = schema.ModelT.InitFromPackedBuf(content)
    codes = [model.operatorCodes[operator.opcodeIndex].builtinCode for operator in model.subgraphs[0].operators]
    assert codes.count(schema.BuiltinOperator.BATCH_MATMUL) == 2 * len(alphas)


@pytest.mark.parametrize("file", ["tilt_int8.tflite", "tilt_fp16.tflite", "tilt_photo.tflite"])
def test_the_shipped_files_are_fit_for_phones(file):
    assert check_for_phones(shipped_file(file).read_bytes()).faults(needs_gpu="fp16" in file) == []


def test_export_writes_no_file_with_a_flex_op_an_open_shape_or_float16_unfit_for_the_gpu(tmp_path, monkeypatch):
    shipped = TiltWeights.load(shipped_file("weights.npz"))
    sound = shipped_file("tilt_fp16.tflite").read_bytes()
    converted = {"full integer": FLEX, "int8 weights": OPEN_BATCH, "float16": ADJOINT, "float32": sound}
    monkeypatch.setattr(exporting, "convert", lambda network, scheme, temperature: converted[scheme])
    monkeypatch.setattr(exporting, "fit_temperature", lambda *_: 1.0)  # the sound file has its own baked in
    monkeypatch.delitem(exporting.TiltExporter.FILES, "tilt_photo.tflite")  # these are no networks to put into it
    with pytest.raises(TiltError) as refusal:
        export(exporting.TiltExporter(replace(shipped, int8_trained=True), load_photo_set(None, {}), 16), tmp_path)
    for fault in ("FlexErf is not a built-in op", "[-1, 4, 4, 3] is not static", "BATCH_MATMUL has an adjoint flag"):
        assert fault in str(refusal.value)
    assert [file.name for file in tmp_path.glob("*.tflite")] == ["tilt_fp32.tflite"]
    phone = json.loads((tmp_path / "export.json").read_text())["files"]["tilt_fp32.tflite"]["phone"]
    assert (phone["built_in_ops_only"], phone["static_shapes"]) == (True, True)


def test_a_long_list_of_gpu_faults_is_left_to_the_report():
    assert str(PhoneChecks((), (), tuple("abcd"))).endswith("for the CPU only (export.json says why)")
