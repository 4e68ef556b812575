// Every call that a release has documented. They must keep compiling, and Driver.kt runs them.

package documented

import android.content.Context
import android.graphics.Bitmap
import android.graphics.Matrix
import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import java.io.File
import tiltkeras.Tilt
import tiltkeras.TiltEstimator
import tiltkeras.TurnRules
import tiltkeras.applyTo
import tiltkeras.toMatrix

fun open(way: String, context: Context, name: String, anyAngle: Boolean): TiltEstimator {
    val options = CompiledModel.Options(Accelerator.GPU).apply {
        gpuOptions = CompiledModel.GpuOptions(precision = CompiledModel.GpuOptions.Precision.FP32)
    }
    return when (way) {
        "default" -> if (anyAngle) TiltEstimator(context, anyAngle = true) else TiltEstimator(context)
        "asset" -> if (anyAngle) TiltEstimator(context, name, true) else TiltEstimator(context, assetName = name)
        "gpu" -> TiltEstimator(context, name, options)
        "options" -> TiltEstimator(context, options = options)
        "all" -> TiltEstimator(context, name, options, anyAngle)
        "model" -> TiltEstimator(CompiledModel.create("files/$name"))
        "file" -> TiltEstimator(File("files/$name"))
        else -> error(way)
    }
}

fun straighten(estimator: TiltEstimator, photo: Bitmap): Bitmap {
    val tilt = estimator.estimate(photo)
    return if (tilt.shouldTurn) tilt.levelling.applyTo(photo) else photo
}

fun measure(estimator: TiltEstimator, frame: Bitmap): Tilt {
    estimator.estimate(frame, 90, mirrored = true)
    val rules = TurnRules(maxAngle = 15.0, minConfidence = 0.6, quarterTurnsOnly = false)
    return estimator.estimate(frame, rotationDegrees = 0, mirrored = false, allViews = true, rules = rules)
}

fun onASlider(tilt: Tilt): Triple<Int, Int, Matrix> =
    tilt.frame.levelling(2.5).run { Triple(width, height, toMatrix()) }
