// Measures a photo's tilt with a .tflite file from `tilt-keras export`. docs/android-app.md in tilt-keras is the guide.
// It needs no other file of this module, so that an app can copy it alone.
//
// Angles are counter-clockwise degrees in (-180, 180], of the picture as it is shown.

package tiltkeras

import android.content.Context
import android.graphics.Bitmap
import android.graphics.Canvas
import android.graphics.Matrix
import android.graphics.Paint
import android.os.Build
import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import com.google.ai.edge.litert.Environment
import com.google.ai.edge.litert.TensorBuffer
import java.io.File
import java.util.concurrent.CompletableFuture
import java.util.concurrent.CompletionException
import java.util.concurrent.Executors
import kotlin.math.abs
import kotlin.math.cos
import kotlin.math.exp
import kotlin.math.floor
import kotlin.math.ln
import kotlin.math.max
import kotlin.math.min
import kotlin.math.round
import kotlin.math.roundToInt
import kotlin.math.sin

/**
 * Runs either kind of file. [PHOTO_MODEL] measures a still and decides on its turn, as `tilt-keras straighten` does.
 * A one-pass file, such as [FRAME_MODEL], is fast enough for camera frames, and measures as `predict --fast` does.
 *
 * Loading and measuring both block, so keep one instance and call it off the main thread. Any thread may call, and
 * calls take turns: LiteRT wants a model to be made, run and closed on one thread, so the estimator has its own.
 *
 * `anyAngle` expects all angles equally, instead of photos that are mostly near level. It needs a one-pass file.
 */
class TiltEstimator private constructor(anyAngle: Boolean, load: Session.() -> CompiledModel) : AutoCloseable {
    /**
     * On the CPU. Its signature has no LiteRT type, so an app that calls it need not compile against LiteRT.
     *
     * @param assetName By default [PHOTO_MODEL] if the app has it and [anyAngle] is off, and else [FRAME_MODEL].
     */
    @JvmOverloads
    constructor(context: Context, assetName: String? = null, anyAngle: Boolean = false) :
        this(context, assetName, CompiledModel.Options(Accelerator.CPU), anyAngle)

    @JvmOverloads
    constructor(
        context: Context,
        assetName: String? = null,
        options: CompiledModel.Options,
        anyAngle: Boolean = false,
    ) : this(anyAngle, {
        val takesPhotoModel = assetName == null && !anyAngle && PHOTO_MODEL in context.assets.list("").orEmpty()
        val name = assetName ?: if (takesPhotoModel) PHOTO_MODEL else FRAME_MODEL
        CompiledModel.create(context.assets, name, options, environment())
    })

    /** A downloaded file, on the CPU. */
    @JvmOverloads
    constructor(file: File, anyAngle: Boolean = false) :
        this(anyAngle, { CompiledModel.create(file.path, CompiledModel.Options(Accelerator.CPU), environment()) })

    /** The model is closed along with the estimator. It was made on another thread, so leave it on the CPU. */
    @JvmOverloads
    constructor(model: CompiledModel, anyAngle: Boolean = false) : this(anyAngle, { model })

    private val session = Session()
    private val graph = try {
        session.call { Graph(session, session.own(session.load())) }.also {
            require(it.isOnePass || !anyAngle) { "anyAngle needs a one-pass file, such as $FRAME_MODEL." }
        }
    } catch (error: Throwable) {
        session.use { throw error }
    }
    private val onePass = OnePass(anyAngle)

    /** The side of the square that the model takes, in pixels. */
    val inputSize: Int = graph.size

    /**
     * @param bitmap Of any size and config, hardware bitmaps included. It is not changed.
     * @param rotationDegrees The clockwise turn that shows the bitmap, as in CameraX's `ImageInfo.rotationDegrees`.
     * @param mirrored After that turn, the picture is shown flipped left to right, as a front camera's preview is.
     * @param allViews Average eight passes of a one-pass file, over the quarter turns and their mirror images. The
     *   photo file always takes several views.
     */
    @JvmOverloads
    fun estimate(
        bitmap: Bitmap,
        rotationDegrees: Int = 0,
        mirrored: Boolean = false,
        allViews: Boolean = false,
        rules: TurnRules = TurnRules(),
    ): Tilt = session.call {
        val frame = Frame(bitmap.width, bitmap.height, rotationDegrees, mirrored)
        val square = bitmap.inSoftware { it.shrunk(frame, inputSize, centreOnly = graph.isOnePass) }
        val (width, height) = frame.sizeAfter(frame.axes)
        val advice = if (graph.isOnePass) {
            onePass.advise(square, allViews) { graph.run("pixels" to it.toRgb()).getValue("probabilities") }
        } else {
            Advice.of(graph.run("pixels" to square.toRgb(), "aspect" to floatArrayOf(width.toFloat() / height)))
        }
        val turn = rules.pick(advice)
        Tilt(advice.tiltDeg, advice.confidence, turn.deg, turn.reason, frame)
    }

    /** Waits for a measurement that is under way, and then frees the model and ends the thread. */
    override fun close() = session.close()

    companion object {
        const val PHOTO_MODEL = "tilt_photo.tflite"
        const val FRAME_MODEL = "tilt_int8.tflite"
    }
}

/**
 * @property tiltDeg How far the content is turned counter-clockwise from level.
 * @property confidence The estimated probability that [tiltDeg] is right to within 2°.
 * @property turnDeg The counter-clockwise turn to make, which is 0 for a photo that is best left alone.
 * @property reason Why, in English, for logs.
 */
data class Tilt(
    val tiltDeg: Double,
    val confidence: Double,
    val turnDeg: Double,
    val reason: String,
    val frame: Frame,
) {
    val shouldTurn: Boolean get() = turnDeg != 0.0

    /** Takes the measured bitmap to the straightened photo, with its rotation and mirroring included. */
    val levelling: Levelling get() = frame.levelling(turnDeg)
}

/**
 * @property maxAngle No turn is larger. A photo that needs more is left alone.
 * @property minConfidence No turn is made with less.
 * @property quarterTurnsOnly Set photos upright, and never level them.
 * @property eager Apply the best guess unless the photo has no clear up, as for a button that says "Level".
 */
data class TurnRules @JvmOverloads constructor(
    val maxAngle: Double = 180.0,
    val minConfidence: Double? = null,
    val quarterTurnsOnly: Boolean = false,
    val eager: Boolean = false,
) {
    init {
        require(maxAngle in 0.0..180.0 && (minConfidence ?: 0.0) in 0.0..1.0) {
            "maxAngle must be from 0 to 180, and minConfidence from 0 to 1."
        }
    }

    internal fun pick(advice: Advice): Turn {
        val turn = when {
            advice.confidence < (minConfidence ?: 0.0) -> Turn(0.0, "confidence is too low")
            !quarterTurnsOnly -> if (eager) advice.eagerTurn else advice.turn
            nearestQuarter(advice.tiltDeg) == 0.0 -> Turn(0.0, "needs no quarter turn")
            else -> Turn.byQuarter(if (eager) nearestQuarter(advice.eagerTurn.deg) else advice.quarterTurnDeg)
        }
        return if (abs(turn.deg) > maxAngle) Turn(0.0, "needs more than is allowed") else turn
    }
}

/** A bitmap's stored size, and how it is shown: turned clockwise, and then flipped left to right if [mirrored]. */
data class Frame(val width: Int, val height: Int, val rotationDegrees: Int = 0, val mirrored: Boolean = false) {
    init {
        require(width > 0 && height > 0) { "A picture of $width × $height has no pixels." }
        require(rotationDegrees % 90 == 0) { "rotationDegrees must be a multiple of 90, not $rotationDegrees." }
    }

    internal val axes: Axes get() = Axes.STORED.turned(-rotationDegrees / 90).mirroredIf(mirrored)

    internal fun sizeAfter(axes: Axes): Pair<Int, Int> = if (axes.swapped) height to width else width to height

    /** Turns the shown picture counter-clockwise, and keeps the largest crop of its shape with no empty corner. */
    fun levelling(turnDeg: Double): Levelling {
        require(turnDeg.isFinite()) { "Cannot turn by $turnDeg degrees." }
        val wrapped = Math.IEEEremainder(turnDeg, 360.0)
        val quarters = round(wrapped / 90).toInt()
        val restDeg = wrapped - 90 * quarters
        val rest = if (abs(restDeg) > 1e-9) Math.toRadians(restDeg) else 0.0
        val (cos, sin) = cos(rest) to sin(rest)

        val upright = axes.turned(quarters)
        val (across, down) = sizeAfter(upright)
        val scale = min(across / (cos * across + abs(sin) * down), down / (cos * down + abs(sin) * across))
        val cropWidth = max(1, (across * scale).toInt())
        val cropHeight = max(1, (down * scale).toInt())

        fun centredRow(fromX: Double, fromY: Double, side: Int) =
            listOf(fromX, fromY, (side - fromX * width - fromY * height) / 2)

        val toX = centredRow(cos * upright.xx + sin * upright.yx, cos * upright.xy + sin * upright.yy, cropWidth)
        val toY = centredRow(cos * upright.yx - sin * upright.xx, cos * upright.yy - sin * upright.xy, cropHeight)
        return Levelling(cropWidth, cropHeight, toX + toY, this)
    }
}

/** The size of a turned and cropped photo, and the 2 × 3 map to it from the stored bitmap, row by row. */
data class Levelling(val width: Int, val height: Int, val affine: List<Double>, val source: Frame)

/** For `Canvas.drawBitmap` or `ImageView.setImageMatrix`, on a surface of the levelling's size. */
fun Levelling.toMatrix(): Matrix {
    val values = (affine + listOf(0.0, 0.0, 1.0)).map { it.toFloat() }
    return Matrix().apply { setValues(values.toFloatArray()) }
}

/** A new sRGB bitmap: the measured one, turned and cropped. */
fun Levelling.applyTo(bitmap: Bitmap): Bitmap {
    require(bitmap.width == source.width && bitmap.height == source.height) {
        "This levelling is for ${source.width} × ${source.height} pixels, not ${bitmap.width} × ${bitmap.height}."
    }
    val levelled = Bitmap.createBitmap(width, height, Bitmap.Config.ARGB_8888)
    bitmap.inSoftware { Canvas(levelled).drawBitmap(it, toMatrix(), Paint(Paint.FILTER_BITMAP_FLAG)) }
    return levelled
}

/** Neither `getPixels` nor a software canvas takes a hardware bitmap, so one is copied for the length of [block]. */
private fun <T> Bitmap.inSoftware(block: (Bitmap) -> T): T {
    if (Build.VERSION.SDK_INT < Build.VERSION_CODES.O || config != Bitmap.Config.HARDWARE) return block(this)
    val readable = checkNotNull(copy(Bitmap.Config.ARGB_8888, false)) { "The hardware bitmap could not be copied." }
    try {
        return block(readable)
    } finally {
        readable.recycle()
    }
}

/** A thread, and all that LiteRT has made on it. */
private class Session : AutoCloseable {
    private val thread = Executors.newSingleThreadExecutor { Thread(it, "TiltEstimator").apply { isDaemon = true } }
    private val owned = mutableListOf<AutoCloseable>()

    fun <T : AutoCloseable> own(resource: T): T = resource.also { owned += it }

    /** Left to make its own, LiteRT would leak it when a model fails to load. */
    fun environment(): Environment = own(Environment.create())

    /** An interrupt does not end the wait, because the caller might then recycle a bitmap that is being read. */
    @Synchronized
    fun <T> call(work: () -> T): T {
        check(!thread.isShutdown) { "This TiltEstimator is closed." }
        try {
            return CompletableFuture.supplyAsync({ work() }, thread).join()
        } catch (error: CompletionException) {
            throw error.cause ?: error
        }
    }

    @Synchronized
    override fun close() {
        if (thread.isShutdown) return
        try {
            call { owned.asReversed().forEach { it.close() } }
        } finally {
            thread.shutdown()
        }
    }
}

/** A model with a buffer for each input and output. */
private class Graph(session: Session, private val model: CompiledModel) {
    val size: Int
    val isOnePass: Boolean

    init {
        try {
            val input = model.getInputTensorType("pixels", SIGNATURE).layout?.dimensions.orEmpty()
            size = input.getOrElse(1) { 0 }
            require(input == listOf(1, size, size, 3)) { "its input is $input" }
            isOnePass = model.getOutputTensorType("probabilities", SIGNATURE).layout?.dimensions == listOf(1, BINS)
            if (!isOnePass) model.getInputTensorType("aspect", SIGNATURE)
        } catch (error: Exception) {
            throw IllegalArgumentException("This is not a model from `tilt-keras export`: ${error.message}", error)
        }
    }

    private val inputs: Map<String, TensorBuffer> = (if (isOnePass) listOf("pixels") else listOf("pixels", "aspect"))
        .associateWith { session.own(model.createInputBuffer(it, SIGNATURE)) }
    private val outputs: Map<String, TensorBuffer> = (if (isOnePass) listOf("probabilities") else PHOTO_OUTPUTS)
        .associateWith { session.own(model.createOutputBuffer(it, SIGNATURE)) }

    fun run(vararg values: Pair<String, FloatArray>): Map<String, FloatArray> {
        for ((name, value) in values) inputs.getValue(name).writeFloat(value)
        model.run(inputs, outputs, SIGNATURE)
        val results = outputs.mapValues { it.value.readFloat() }
        // A GPU that overflows would otherwise give a confident-looking 0 or NaN. The slack is for 16-bit floats.
        val total = results.getValue("probabilities").sum()
        check(abs(total - 1) < 0.1) { "The model's output sums to $total, not 1. Try it on the CPU." }
        return results
    }

    private companion object {
        const val SIGNATURE = "serving_default"
        val PHOTO_OUTPUTS = listOf(
            "tilt_deg", "confidence", "turn_deg", "reason", "eager_turn_deg", "eager_reason", "quarter_turn_deg",
            "probabilities",
        )
    }
}

internal class Turn(val deg: Double, val reason: String) {
    companion object {
        fun byQuarter(deg: Double) = when (deg) {
            0.0 -> Turn(deg, "not sure which way is up")
            180.0 -> Turn(deg, "upside down")
            else -> Turn(deg, "on its side")
        }
    }
}

/** What a file measures, and the turns that [TurnRules] picks from. */
internal class Advice(
    val tiltDeg: Double,
    val confidence: Double,
    val turn: Turn,
    val eagerTurn: Turn,
    val quarterTurnDeg: Double,
) {
    companion object {
        /** By the numbers that the photo file gives them. */
        private val REASONS = listOf(
            "clearly tilted", "on its side", "on its side and tilted", "upside down", "upside down and tilted",
            "already level", "may well be level", "too little evidence of a tilt", "not sure which way is up",
            "a screenshot or other layout", "a 360° panorama", "the best guess",
        )

        fun of(outputs: Map<String, FloatArray>): Advice {
            fun number(name: String) = rounded(outputs.getValue(name)[0].toDouble(), 1000)
            fun turn(mode: String) = Turn(number("${mode}turn_deg"), REASONS[number("${mode}reason").toInt()])
            val quarterTurnDeg = number("quarter_turn_deg")
            return Advice(number("tilt_deg"), number("confidence"), turn(""), turn("eager_"), quarterTurnDeg)
        }
    }
}

/** Reads a one-pass file's output, where entry k is the probability of a tilt of k degrees, as angles.py does. */
private class OnePass(anyAngle: Boolean) {
    /** Photos are mostly tilted a little, and sometimes by about a quarter turn. */
    private val logPrior = DoubleArray(BINS) { tilt ->
        val bells = listOf(0.93, 0.025, 0.02, 0.025).mapIndexed { quarters, share ->
            share / (1 + (wrap(tilt - 90.0 * quarters) / 8).let { it * it })
        }
        if (anyAngle) 0.0 else ln(bells.sum())
    }

    /**
     * Whether a slight or doubtful tilt is worth a turn is for the photo file to say. One pass turns only the plain
     * cases, all of which `straighten --fast` turns too.
     */
    fun advise(square: Square, allViews: Boolean, network: (Square) -> FloatArray): Advice {
        val belief = belief(square, if (allViews) 8 else 1, network)
        val peak = peak(belief)
        val tilt = rounded(wrap(rounded(peak, 100)), 100)
        val confidence = rounded(min(massWithin(belief, peak, 2.0), 1.0), 1000)
        val quarter = nearestQuarter(tilt)
        val quarterTurn = if (massWithin(belief, quarter, 20.0) >= 0.8) wrap(-quarter) else 0.0
        val levelled = rounded(wrap(-tilt), 100)
        val turn = when {
            confidence >= 0.85 && abs(wrap(tilt - quarter)) >= 2 -> Turn(levelled, "clearly tilted")
            quarter != 0.0 -> Turn.byQuarter(quarterTurn)
            else -> Turn(0.0, "too little evidence of a tilt")
        }
        val eagerTurn = if (massWithin(belief, tilt, 20.0) >= 0.5) Turn(levelled, "the best guess") else turn
        return Advice(tilt, confidence, turn, eagerTurn, quarterTurn)
    }

    /** The views see the same pixels, so they are averaged, not multiplied as independent evidence would be. */
    private fun belief(square: Square, views: Int, network: (Square) -> FloatArray): DoubleArray {
        val logits = logPrior.clone()
        for (view in 0 until views) {
            val (quarters, mirrored) = view / 2 to (view % 2 == 1)
            val look = network(square.moved(Axes.STORED.mirroredIf(mirrored).turned(quarters)))
            for (tilt in logits.indices) {
                val seenAs = ((if (mirrored) -tilt else tilt) + 90 * quarters).mod(BINS)
                logits[tilt] += ln(max(look[seenAs].toDouble(), 1e-12)) / views
            }
        }
        val total = logits.sumOf { exp(it) }
        return DoubleArray(BINS) { exp(logits[it]) / total }
    }

    /** The weighted mean around the heaviest peak, so that a second peak half a turn away does not pull it. */
    private fun peak(belief: DoubleArray): Double {
        var tilt = belief.indices.maxBy { centre -> (-2..2).sumOf { belief[(centre - it).mod(BINS)] } }.toDouble()
        repeat(3) {
            val moment = belief.indices.sumOf { belief[it] * window(it - tilt, 4.0) * wrap(it - tilt) }
            tilt += moment / massWithin(belief, tilt, 4.0)
        }
        return wrap(tilt)
    }

    private fun massWithin(belief: DoubleArray, angleDeg: Double, radiusDeg: Double): Double =
        belief.indices.sumOf { belief[it] * window(it - angleDeg, radiusDeg) }

    private fun window(offsetDeg: Double, radiusDeg: Double) =
        (radiusDeg - abs(wrap(offsetDeg)) + 0.5).coerceIn(0.0, 1.0)
}

private const val BINS = 360

internal fun wrap(angleDeg: Double): Double =
    (180 - (180 - angleDeg).mod(360.0)).let { if (it == -180.0) 180.0 else it }

private fun nearestQuarter(angleDeg: Double): Double = wrap(90 * round(angleDeg / 90))

/** Adding 0 turns -0.0 into 0.0. */
private fun rounded(value: Double, stepsPerUnit: Int): Double = round(value * stepsPerUnit) / stepsPerUnit + 0.0

/** A quarter turn or mirror image about the centre, with y down: (x, y) moves to (xx·x + xy·y, yx·x + yy·y). */
internal data class Axes(val xx: Int, val xy: Int, val yx: Int, val yy: Int) {
    val swapped: Boolean get() = xx == 0

    fun mirroredIf(mirrored: Boolean): Axes = if (mirrored) Axes(-xx, -xy, yx, yy) else this

    /** Followed by so many counter-clockwise quarter turns. */
    fun turned(quarters: Int): Axes = if (quarters % 4 == 0) this else Axes(yx, yy, -xx, -xy).turned(quarters - 1)

    companion object {
        val STORED = Axes(1, 0, 0, 1)
    }
}

/** Packed RGB pixels, row by row. */
private class Square(val size: Int, val pixels: IntArray) {
    fun moved(axes: Axes): Square {
        val last = size - 1
        val moved = IntArray(pixels.size) { index ->
            // Twice the distance from the centre, which is a whole number.
            val x = 2 * (index % size) - last
            val y = 2 * (index / size) - last
            pixels[(axes.xy * x + axes.yy * y + last) / 2 * size + (axes.xx * x + axes.yx * y + last) / 2]
        }
        return Square(size, moved)
    }

    fun toRgb() = FloatArray(3 * pixels.size) { ((pixels[it / 3] shr (16 - 8 * (it % 3))) and 255).toFloat() }
}

/**
 * The picture as shown, or its largest centred square, resampled to [size] by [size]. It is read in bands of lines.
 *
 * Pillow shrinks a picture's rows and then its columns, or a tall one's columns first, and rounds in between. The same
 * order gives the same bytes, which matters because an int8 model notices a change of one grey level.
 */
private fun Bitmap.shrunk(frame: Frame, size: Int, centreOnly: Boolean): Square {
    val (shownWidth, shownHeight) = frame.sizeAfter(frame.axes)
    val byColumns = (shownHeight - size > max(0, 2 * (shownWidth - size))) != frame.axes.swapped
    val (along, across) = (if (byColumns) listOf(height, width) else listOf(width, height))
        .map { TentFilter(it, if (centreOnly) min(width, height) else it, size) }

    val linesPerRead = 32
    val band = IntArray(linesPerRead * along.span)
    val shortLines = IntArray(across.span * size)
    for (first in 0 until across.span step linesPerRead) {
        val lines = min(linesPerRead, across.span - first)
        if (byColumns) {
            getPixels(band, 0, lines, across.start + first, along.start, lines, along.span)
        } else {
            getPixels(band, 0, along.span, along.start, across.start + first, along.span, lines)
        }
        for (index in 0 until lines * along.span) band[index] = overWhite(band[index])
        val (lineStep, pixelStep) = if (byColumns) 1 to lines else along.span to 1
        for (line in 0 until lines) {
            for (place in 0 until size) {
                shortLines[(first + line) * size + place] = along.pixel(place, band, line * lineStep, pixelStep)
            }
        }
    }
    val stored = IntArray(size * size) { index ->
        val x = index % size
        val y = index / size
        if (byColumns) across.pixel(x, shortLines, y, size) else across.pixel(y, shortLines, x, size)
    }
    return Square(size, stored).moved(frame.axes)
}

private fun overWhite(argb: Int): Int {
    val alpha = argb ushr 24
    if (alpha == 255) return argb
    fun channel(shift: Int) = (255 - ((255 - ((argb shr shift) and 255)) * alpha + 127) / 255) shl shift
    return channel(16) or channel(8) or channel(0)
}

/**
 * Resamples the middle [side] pixels of a line of [length] to [size], with a tent that widens with the shrinking so
 * that every pixel counts. `Bitmap.createScaledBitmap` reads four pixels for each that it writes, and so aliases.
 */
private class TentFilter(length: Int, side: Int, size: Int) {
    private class Taps(val first: Int, val weights: IntArray)

    private val taps = List(size) { place ->
        val scale = side.toDouble() / size
        val radius = max(scale, 1.0)
        val centre = (length - side) / 2.0 + (place + 0.5) * scale
        val first = max(0, floor(centre - radius + 0.5).toInt())
        val end = min(length, floor(centre + radius + 0.5).toInt())
        val tent = DoubleArray(end - first) { max(0.0, 1 - abs(first + it + 0.5 - centre) / radius) }
        val total = tent.sum()
        Taps(first, IntArray(tent.size) { (tent[it] / total * ONE).roundToInt() })
    }

    /** The part of the line that is read is [span] pixels from [start]. */
    val start = taps.first().first
    val span = taps.last().let { it.first + it.weights.size } - start

    /** The result at [place], for a line whose part begins at [origin] in [pixels] and goes on in steps of [step]. */
    fun pixel(place: Int, pixels: IntArray, origin: Int, step: Int): Int {
        var index = origin + (taps[place].first - start) * step
        var red = ONE / 2
        var green = ONE / 2
        var blue = ONE / 2
        for (weight in taps[place].weights) {
            val pixel = pixels[index]
            red += weight * ((pixel shr 16) and 255)
            green += weight * ((pixel shr 8) and 255)
            blue += weight * (pixel and 255)
            index += step
        }
        return (red / ONE shl 16) or (green / ONE shl 8) or (blue / ONE)
    }

    private companion object {
        // The fixed-point weight of a whole pixel. 255 times it still fits an Int.
        const val ONE = 1 shl 22
    }
}
