// Measures a photo's tilt with a .tflite file from `tilt-keras export`. Copy this file into an app, and the model into
// its assets. It needs com.google.ai.edge.litert:litert. docs/android-app.md in tilt-keras is the guide.
//
// Angles are counter-clockwise degrees in (-180, 180], of the picture as it is shown.
// Only TiltEstimator and the three functions after it use Android or LiteRT. The rest is plain Kotlin.

package tiltkeras

import android.content.Context
import android.graphics.Bitmap
import android.graphics.Canvas
import android.graphics.Matrix
import android.graphics.Paint
import android.os.Build
import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import kotlin.math.abs
import kotlin.math.cos
import kotlin.math.exp
import kotlin.math.floor
import kotlin.math.ln
import kotlin.math.max
import kotlin.math.min
import kotlin.math.pow
import kotlin.math.round
import kotlin.math.roundToInt
import kotlin.math.sin

/**
 * Loading and measuring both block, so keep one instance and call it off the main thread. Calls take turns.
 *
 * @param model Closed along with the estimator.
 * @param anyAngle Expect all angles equally, instead of photos that are mostly near level.
 */
class TiltEstimator(private val model: CompiledModel, anyAngle: Boolean = false) : AutoCloseable {
    @JvmOverloads
    constructor(
        context: Context,
        assetName: String = "tilt_int8.tflite",
        options: CompiledModel.Options = CompiledModel.Options(Accelerator.CPU),
        anyAngle: Boolean = false,
    ) : this(CompiledModel.create(context.assets, assetName, options), anyAngle)

    /** The side of the square that the model looks at, in pixels. */
    val inputSize: Int = try {
        readInputSize()
    } catch (error: Exception) {
        model.close()
        throw IllegalArgumentException("This is not a model from `tilt-keras export`: ${error.message}", error)
    }

    private val inputs = model.createInputBuffers()
    private val outputs = model.createOutputBuffers()
    private val logPrior = if (anyAngle) DoubleArray(Constants.BINS) else Prior.logDensity()

    /**
     * What `tilt-keras predict --fast` measures, and what `tilt-keras straighten --fast` decides.
     *
     * @param bitmap Of any size and config, hardware bitmaps included. It is not changed.
     * @param rotationDegrees The clockwise turn that shows the bitmap, as in CameraX's `ImageInfo.rotationDegrees`.
     * @param mirrored After that turn, the picture is shown flipped left to right, as a front camera's preview is.
     * @param allViews Average eight passes, over the quarter turns and their mirror images.
     */
    @JvmOverloads
    @Synchronized
    fun estimate(
        bitmap: Bitmap,
        rotationDegrees: Int = 0,
        mirrored: Boolean = false,
        allViews: Boolean = false,
        rules: TurnRules = TurnRules(),
    ): Tilt {
        val frame = Frame(bitmap.width, bitmap.height, rotationDegrees, mirrored)
        val square = bitmap.inSoftware { readable ->
            Squares.centre(frame, inputSize) { pixels, x, y, width, height ->
                readable.getPixels(pixels, 0, width, x, y, width, height)
            }
        }
        val evidence = Views.logProbabilities(square, if (allViews) Views.ALL else Views.FIRST, ::runModel)
        val estimate = Estimate.of(Angles.fromLogits(DoubleArray(Constants.BINS) { evidence[it] + logPrior[it] }))
        val decision = Decision.of(estimate, rules)
        return Tilt(estimate.tiltDeg, estimate.confidence, decision.turnDeg, decision.reason, frame)
    }

    @Synchronized
    override fun close() {
        (inputs + outputs).forEach { it.close() }
        model.close()
    }

    private fun readInputSize(): Int {
        val input = model.getInputTensorType("pixels", "serving_default").layout?.dimensions.orEmpty()
        val output = model.getOutputTensorType("probabilities", "serving_default").layout?.dimensions
        val size = input.getOrElse(1) { 0 }
        require(input == listOf(1, size, size, 3)) { "its input is $input" }
        require(output == listOf(1, Constants.BINS)) { "its output is $output" }
        return size
    }

    private fun runModel(rgb: FloatArray): FloatArray {
        inputs[0].writeFloat(rgb)
        model.run(inputs, outputs)
        return outputs[0].readFloat()
    }
}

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
 */
data class TurnRules(
    val maxAngle: Double = 180.0,
    val minConfidence: Double? = null,
    val quarterTurnsOnly: Boolean = false,
) {
    init {
        require(maxAngle in 0.0..180.0 && (minConfidence ?: 0.0) in 0.0..1.0) {
            "maxAngle must be from 0 to 180, and minConfidence from 0 to 1."
        }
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
        val rest = if (abs(restDeg) > Constants.NEGLIGIBLE_DEG) Math.toRadians(restDeg) else 0.0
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

/** These have the names and values that they have in tilt-keras's Python code, which explains them. */
internal object Constants {
    // angles.py
    const val BINS = 360
    const val CONFIDENCE_RADIUS_DEG = 2.0
    const val PEAK_RADIUS_DEG = 4.0
    const val PEAK_STEPS = 3
    const val SMALLEST_PROBABILITY = 1e-12

    // tilt/estimator.py
    val QUARTER_SHARES = mapOf(0 to 0.93, 90 to 0.025, -90 to 0.025, 180 to 0.02)
    const val SCALE_DEG = 8.0

    // tilt/decision.py
    const val SMALLEST_TURN_DEG = 0.5
    const val MIN_CONFIDENCE = 0.5
    const val LARGE_TURN_CONFIDENCE = 0.85
    const val LARGE_TURN_DEG = 6.0
    const val LEVEL_ODDS = 2.0
    const val LEVEL_DEG = 0.4
    const val HARM = 4.0
    const val CROP_COST = 0.1
    const val SMALLEST_GAIN_DEG = 0.2
    const val QUARTER_CERTAINTY = 0.8
    const val HALF_TURN_CERTAINTY = 0.6
    const val QUARTER_RADIUS_DEG = 20.0

    // photos/geometry.py
    const val NEGLIGIBLE_DEG = 1e-9
}

/** A distribution has one entry per degree: entry k is the probability of a tilt of k degrees. */
internal object Angles {
    fun wrap(angleDeg: Double): Double {
        val wrapped = 180 - (180 - angleDeg).mod(360.0)
        return if (wrapped == -180.0) 180.0 else wrapped
    }

    fun nearestQuarter(angleDeg: Double): Double = wrap(90 * round(angleDeg / 90))

    /** Adding 0 turns -0.0 into 0.0. */
    fun toHundredths(angleDeg: Double): Double = round(angleDeg * 100) / 100 + 0.0

    fun massWithin(distribution: DoubleArray, angleDeg: Double, radiusDeg: Double): Double =
        distribution.indices.sumOf { distribution[it] * window(wrap(it - angleDeg), radiusDeg) }

    /** The weighted mean around the heaviest peak, so that a second peak half a turn away does not pull it. */
    fun peak(distribution: DoubleArray): Double {
        val reach = round(Constants.CONFIDENCE_RADIUS_DEG).toInt()
        var tilt = distribution.indices
            .maxBy { centre -> (-reach..reach).sumOf { distribution[(centre - it).mod(Constants.BINS)] } }
            .toDouble()
        repeat(Constants.PEAK_STEPS) {
            val moment = distribution.indices.sumOf { entry ->
                val offset = wrap(entry - tilt)
                distribution[entry] * window(offset, Constants.PEAK_RADIUS_DEG) * offset
            }
            tilt += moment / massWithin(distribution, tilt, Constants.PEAK_RADIUS_DEG)
        }
        return wrap(tilt)
    }

    fun fromLogits(logits: DoubleArray): DoubleArray {
        val largest = logits.max()
        val weights = DoubleArray(logits.size) { exp(logits[it] - largest) }
        val total = weights.sum()
        return DoubleArray(weights.size) { weights[it] / total }
    }

    private fun window(offsetDeg: Double, radiusDeg: Double) = (radiusDeg - abs(offsetDeg) + 0.5).coerceIn(0.0, 1.0)
}

/** How photos are tilted before anyone looks at them: mostly a little, sometimes by about a quarter turn. */
internal object Prior {
    fun logDensity() = DoubleArray(Constants.BINS) { entry ->
        val density = Constants.QUARTER_SHARES.entries.sumOf { (quarter, share) ->
            val offset = Angles.wrap((entry - quarter).toDouble()) / Constants.SCALE_DEG
            share / (1 + offset * offset)
        }
        ln(density)
    }
}

internal class Estimate(val tiltDeg: Double, val confidence: Double, val distribution: DoubleArray) {
    companion object {
        fun of(distribution: DoubleArray): Estimate {
            val peak = Angles.peak(distribution)
            val confidence = min(Angles.massWithin(distribution, peak, Constants.CONFIDENCE_RADIUS_DEG), 1.0)
            val tiltDeg = Angles.toHundredths(Angles.wrap(Angles.toHundredths(peak)))
            return Estimate(tiltDeg, round(confidence * 1000) / 1000, distribution)
        }
    }
}

/** Most photos are level already, so a turn has to be likely to improve one. */
internal class Decision(val turnDeg: Double, val reason: String) {
    companion object {
        fun of(estimate: Estimate, rules: TurnRules): Decision {
            if (estimate.confidence < (rules.minConfidence ?: 0.0)) return Decision(0.0, "confidence is too low")
            val quarter = Angles.nearestQuarter(estimate.tiltDeg)
            val objection = if (rules.quarterTurnsOnly) "needs no quarter turn" else objection(estimate, quarter)
            val decision = when {
                quarter != 0.0 -> settingUpright(estimate, quarter, alsoLevel = objection == null)
                objection != null -> Decision(0.0, objection)
                else -> Decision(-estimate.tiltDeg, "clearly tilted")
            }
            return if (abs(decision.turnDeg) > rules.maxAngle) Decision(0.0, "needs more than is allowed") else decision
        }

        private fun settingUpright(estimate: Estimate, quarter: Double, alsoLevel: Boolean): Decision {
            val undone = if (alsoLevel) estimate.tiltDeg else quarter
            val certainty = Angles.massWithin(estimate.distribution, undone, Constants.QUARTER_RADIUS_DEG)
            val needed = if (quarter == 180.0) Constants.HALF_TURN_CERTAINTY else Constants.QUARTER_CERTAINTY
            if (certainty < needed) return Decision(0.0, "not sure which way is up")
            val lying = if (quarter == 180.0) "upside down" else "on its side"
            return Decision(Angles.toHundredths(Angles.wrap(-undone)), if (alsoLevel) "$lying and tilted" else lying)
        }

        /** Why not to remove the tilt that remains after the quarter turn, if there is a reason. */
        private fun objection(estimate: Estimate, quarter: Double): String? {
            val rest = Angles.wrap(estimate.tiltDeg - quarter)
            val rise = Constants.LARGE_TURN_CONFIDENCE - Constants.MIN_CONFIDENCE
            val needed = Constants.MIN_CONFIDENCE + rise * min(abs(rest) / Constants.LARGE_TURN_DEG, 1.0)
            val mayBeLevel = abs(rest) < Constants.CONFIDENCE_RADIUS_DEG
            val pays = gain(estimate.distribution, quarter, rest) > Constants.SMALLEST_GAIN_DEG ||
                (!mayBeLevel && estimate.confidence >= Constants.LARGE_TURN_CONFIDENCE)
            return when {
                estimate.confidence < needed || !(mayBeLevel || pays) -> "too little evidence of a tilt"
                abs(rest) < Constants.SMALLEST_TURN_DEG -> "already level"
                !pays -> "may well be level"
                else -> null
            }
        }

        /** What levelling is worth on average, in degrees. */
        private fun gain(distribution: DoubleArray, quarter: Double, rest: Double): Double {
            val tilts = DoubleArray(Constants.BINS) { Angles.wrap(2 * (it - quarter)) / 2 }
            val belief = tilts.mapIndexed { entry, tilt ->
                distribution[entry] * (1 + Constants.LEVEL_ODDS * exp(-0.5 * (tilt / Constants.LEVEL_DEG).pow(2)))
            }
            val gains = tilts.map { abs(it) - abs(it - rest) }.map { min(it, Constants.HARM * it) }
            return belief.zip(gains, Double::times).sum() / belief.sum() - Constants.CROP_COST * abs(rest)
        }
    }
}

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
internal class Square(val size: Int, val pixels: IntArray) {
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

internal object Views {
    /** The square mirrored, and then turned counter-clockwise. */
    class View(val quarterTurns: Int, val mirrored: Boolean)

    val ALL = (0..3).flatMap { listOf(View(it, false), View(it, true)) }
    val FIRST = ALL.take(1)

    /** The views see the same pixels, so they are averaged, not multiplied as independent evidence would be. */
    fun logProbabilities(square: Square, views: List<View>, network: (FloatArray) -> FloatArray): DoubleArray {
        val mean = DoubleArray(Constants.BINS)
        for (view in views) {
            val look = network(square.moved(Axes.STORED.mirroredIf(view.mirrored).turned(view.quarterTurns)).toRgb())
            // A GPU that overflows would otherwise give a confident-looking 0 or NaN. The slack is for 16-bit floats.
            check(abs(look.sum() - 1) < 0.1) { "The model's output sums to ${look.sum()}, not 1. Try it on the CPU." }
            for (tilt in mean.indices) {
                val seenAs = ((if (view.mirrored) -tilt else tilt) + 90 * view.quarterTurns).mod(Constants.BINS)
                mean[tilt] += ln(max(look[seenAs].toDouble(), Constants.SMALLEST_PROBABILITY)) / views.size
            }
        }
        return mean
    }
}

internal fun interface PixelSource {
    /** Fills [pixels] with a rectangle's unpremultiplied ARGB, row by row. */
    fun read(pixels: IntArray, x: Int, y: Int, width: Int, height: Int)
}

internal object Squares {
    private const val LINES_PER_READ = 32

    /** The largest centred square of the picture as shown, shrunk to [size], and read a band of lines at a time. */
    fun centre(frame: Frame, size: Int, source: PixelSource): Square {
        val byColumns = storedColumnsGoFirst(frame, size)
        val side = min(frame.width, frame.height)
        val along = TentFilter(if (byColumns) frame.height else frame.width, side, size)
        val across = TentFilter(if (byColumns) frame.width else frame.height, side, size)

        val band = IntArray(LINES_PER_READ * along.span)
        val shortLines = IntArray(across.span * size)
        for (first in 0 until across.span step LINES_PER_READ) {
            val lines = min(LINES_PER_READ, across.span - first)
            if (byColumns) {
                source.read(band, across.start + first, along.start, lines, along.span)
            } else {
                source.read(band, along.start, across.start + first, along.span, lines)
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
            val (x, y) = index % size to index / size
            if (byColumns) across.pixel(x, shortLines, y, size) else across.pixel(y, shortLines, x, size)
        }
        return Square(size, stored).moved(frame.axes)
    }

    /**
     * Pillow shrinks a picture's rows and then its columns, or a tall one's columns first, and rounds in between.
     * The same order gives the same bytes, which matters because an int8 model notices a change of one grey level.
     */
    private fun storedColumnsGoFirst(frame: Frame, size: Int): Boolean {
        val (width, height) = frame.sizeAfter(frame.axes)
        val isTall = height - size > max(0, 2 * (width - size))
        return isTall != frame.axes.swapped
    }

    private fun overWhite(argb: Int): Int {
        val alpha = argb ushr 24
        if (alpha == 255) return argb
        fun channel(shift: Int) = (255 - ((255 - ((argb shr shift) and 255)) * alpha + 127) / 255) shl shift
        return channel(16) or channel(8) or channel(0)
    }
}

/**
 * Resamples the middle [side] pixels of a line of [length] to [size], with a tent that widens with the shrinking so
 * that every pixel counts. `Bitmap.createScaledBitmap` reads four pixels for each that it writes, and so aliases.
 */
internal class TentFilter(length: Int, side: Int, size: Int) {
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
