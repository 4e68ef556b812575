// Calls the module as an app would, on requests from conftest.py. Each message is one line of tab-separated
// name=value fields. Python opens and runs the models, in the place of LiteRT's native code.

import android.content.Context
import android.content.res.AssetManager
import android.graphics.Bitmap
import com.google.ai.edge.litert.LiteRtException
import com.google.ai.edge.litert.Native
import com.google.ai.edge.litert.NativeModel
import com.google.ai.edge.litert.TensorType
import java.nio.ByteBuffer
import java.util.Base64
import java.util.concurrent.Callable
import java.util.concurrent.Executors
import tiltkeras.Frame
import tiltkeras.TiltSmoother
import tiltkeras.TurnRules
import tiltkeras.applyTo

private class Message(line: String) {
    val fields = line.split("\t").associate { it.substringBefore("=") to it.substringAfter("=") }

    operator fun get(name: String) = fields.getValue(name)

    fun flag(name: String) = fields[name] == "True"

    fun number(name: String) = fields[name]?.toDoubleOrNull()

    fun bitmap(): Bitmap {
        val argb = decoded(this["argb"]).asIntBuffer().let { IntArray(it.remaining()).also(it::get) }
        val width = this["width"].toInt()
        val config = if (flag("hardware")) Bitmap.Config.HARDWARE else Bitmap.Config.ARGB_8888
        return Bitmap(width, argb.size / width, config, argb)
    }

    fun frame() = Frame(this["width"].toInt(), this["height"].toInt(), this["rotation"].toInt(), flag("mirrored"))

    fun estimator() =
        documented.open(this["way"], Context(AssetManager(this["assets"].split(","))), this["name"], flag("any_angle"))
}

private fun decoded(text: String) = ByteBuffer.wrap(Base64.getDecoder().decode(text))

private fun encoded(words: Int, fill: (ByteBuffer) -> Unit) =
    Base64.getEncoder().encodeToString(ByteBuffer.allocate(4 * words).also(fill).array())

private fun send(kind: String, fields: Map<String, Any>) =
    println(kind + fields.entries.joinToString("") { "\t${it.key}=${it.value}" })

private class InPython(path: String) : NativeModel {
    private val tensors = send("open", mapOf("path" to path)).let { Message(readln()).fields }

    init {
        if ("missing" in tensors) throw LiteRtException(6, "Failed to open $path.")
    }

    private fun shapeOf(name: String) =
        (tensors[name] ?: throw LiteRtException(6, "Failed to find $name")).split(",").map(String::toInt)

    override fun typeOf(name: String) =
        TensorType(TensorType.ElementType.FLOAT, TensorType.Layout(shapeOf(name).toIntArray()))

    override fun createBuffer(name: String): FloatArray {
        if (name.substringAfterLast("/") == tensors["no_memory_for"]) throw LiteRtException(2, "No memory for $name")
        return FloatArray(shapeOf(name).reduce(Int::times))
    }

    override fun run(inputs: Map<String, FloatArray>): Map<String, FloatArray> {
        send("run", inputs.mapValues { (_, values) -> encoded(values.size) { it.asFloatBuffer().put(values) } })
        return Message(readln()).fields.mapValues { (_, text) ->
            decoded(text).asFloatBuffer().let { FloatArray(it.remaining()).also(it::get) }
        }
    }
}

private fun estimate(request: Message): Map<String, Any> = with(request) {
    val rules = TurnRules(number("max_angle")!!, number("min_confidence"), flag("quarter_turns_only"), flag("eager"))
    val bitmap = bitmap()
    val tilt = estimator().use {
        if (flag("closed")) it.close()
        it.estimate(bitmap, this["rotation"].toInt(), flag("mirrored"), flag("all_views"), rules)
    }
    check(!bitmap.isRecycled) { "the caller's bitmap was recycled" }
    mapOf(
        "tilt_deg" to tilt.tiltDeg,
        "confidence" to tilt.confidence,
        "turn_deg" to tilt.turnDeg,
        "reason" to tilt.reason,
        "matrix" to tilt.levelling.affine,
    )
}

/** Makes the documented calls from several threads at once, one of them interrupted. */
private fun documentedCalls(request: Message): Map<String, Any> = request.estimator().use { estimator ->
    val (bitmap, pool) = request.bitmap() to Executors.newFixedThreadPool(3)
    val widths = pool.invokeAll(List(3) { Callable { documented.straighten(estimator, bitmap).width } })
    pool.shutdown()
    Thread.currentThread().interrupt()
    val tilt = documented.measure(estimator, bitmap)
    check(Thread.interrupted()) { "the interrupt was lost" }
    documented.onASlider(tilt)
    mapOf("tilt_deg" to tilt.tiltDeg, "widths" to widths.map { it.get() })
}

private fun answer(request: Message): Map<String, Any> = when (request["call"]) {
    "estimate" -> estimate(request)
    "documented" -> documentedCalls(request)
    "levelling" -> request.frame().levelling(request.number("turn")!!).run {
        mapOf("size" to listOf(width, height), "matrix" to affine)
    }
    "level" -> request.frame().levelling(request.number("turn")!!).applyTo(request.bitmap()).run {
        mapOf("width" to width, "argb" to encoded(argb.size) { it.asIntBuffer().put(argb) })
    }
    "smooth" -> TiltSmoother().let { smoother ->
        val frames = request["frames"].split(",").map(String::toDouble).chunked(3)
        mapOf("tilts" to frames.map { (tilt, confidence, time) -> smoother.update(tilt, confidence, time) })
    }
    else -> error("unknown call")
}

fun main() {
    Native.open = ::InPython
    for (line in generateSequence(::readlnOrNull)) {
        val reply = runCatching { answer(Message(line)) }
        val others = Native.threads - Thread.currentThread()
        others.forEach { it.join(10_000) }
        val leaks = Native.unclosed + Bitmap.copies.filter { !it.isRecycled } + others.filter { it.isAlive }
        val state = mapOf("leaks" to leaks, "threads" to Native.threads.map { it.name })
        listOf(Native.unclosed, Native.threads, Bitmap.copies).forEach { it.clear() }
        reply.fold({ send("done", it + state) }, { send("threw", state + ("error" to it)) })
    }
}
