// LiteRT's library is only in Google's own repository. This declares the part that the module calls, and the classes
// that LiteRT's native code looks up, with the signatures that they have in release 2.2.0. Driver.kt plays that code.

package com.google.ai.edge.litert

import android.content.res.AssetManager

interface NativeModel {
    /** Throws LiteRtException for a name that the file lacks. */
    fun typeOf(name: String): TensorType

    fun createBuffer(name: String): FloatArray

    fun run(inputs: Map<String, FloatArray>): Map<String, FloatArray>
}

object Native {
    lateinit var open: (String) -> NativeModel
    val unclosed = mutableSetOf<JniHandle>()
    val threads = mutableSetOf<Thread>()
}

enum class Accelerator { CPU, GPU }

class LiteRtException(code: Int, message: String) : Exception("$message ($code)")

class TensorBufferRequirements(val supportedTypes: IntArray, val bufferSize: Int, val strides: IntArray)

class TensorType(val elementType: ElementType, val layout: Layout?) {
    enum class ElementType { INT, FLOAT, INT8, BOOLEAN, INT64 }

    class Layout(val dimensions: List<Int>, val strides: List<Int>) {
        @JvmOverloads
        constructor(dimensions: IntArray, strides: IntArray = intArrayOf()) :
            this(dimensions.toList(), strides.toList())
    }
}

abstract class JniHandle : AutoCloseable {
    init {
        Native.unclosed += this
        touch()
    }

    internal fun touch() {
        check(this in Native.unclosed) { "The handle has been destroyed." }
        Native.threads += Thread.currentThread()
    }

    override fun close() {
        touch()
        Native.unclosed -= this
    }
}

class Environment private constructor() : JniHandle() {
    companion object {
        fun create() = Environment()
    }
}

class TensorBuffer internal constructor(private val values: FloatArray) : JniHandle() {
    fun writeFloat(data: FloatArray) {
        touch()
        require(data.size == values.size)
        data.copyInto(values)
    }

    fun readFloat(): FloatArray = values.clone().also { touch() }
}

class CompiledModel private constructor(
    private val native: NativeModel,
    private val env: Environment,
    private val closesEnv: Boolean,
) : JniHandle() {
    class GpuOptions(val precision: Precision? = null) {
        enum class Precision { DEFAULT, FP16, FP32 }
    }

    class Options(vararg val accelerators: Accelerator) {
        var gpuOptions: GpuOptions? = null
    }

    fun getInputTensorType(inputName: String, signature: String = "") = native.typeOf("$signature/in/$inputName")

    fun getOutputTensorType(outputName: String, signature: String = "") = native.typeOf("$signature/out/$outputName")

    fun createInputBuffer(inputName: String, signature: String = "") =
        TensorBuffer(native.createBuffer("$signature/in/$inputName"))

    fun createOutputBuffer(outputName: String, signature: String = "") =
        TensorBuffer(native.createBuffer("$signature/out/$outputName"))

    /** Like LiteRT's, it needs a buffer for every output. */
    fun run(inputs: Map<String, TensorBuffer>, outputs: Map<String, TensorBuffer>, signature: String = "") {
        touch()
        require(signature == "serving_default")
        for ((name, values) in native.run(inputs.mapValues { it.value.readFloat() })) {
            outputs.getValue(name).writeFloat(values)
        }
    }

    override fun close() {
        env.touch()
        super.close()
        if (closesEnv) env.close()
    }

    companion object {
        fun create(
            assetManager: AssetManager,
            assetName: String,
            options: Options = Options(Accelerator.CPU),
            optionalEnv: Environment? = null,
        ) = create("assets/$assetName", options, optionalEnv)

        /** Like LiteRT's, it leaks an environment of its own making if the file does not load. */
        fun create(
            filePath: String,
            options: Options = Options(Accelerator.CPU),
            optionalEnv: Environment? = null,
        ): CompiledModel {
            val env = optionalEnv ?: Environment.create()
            return CompiledModel(Native.open(filePath), env, closesEnv = optionalEnv == null)
        }
    }
}
