package tiltkeras

import kotlin.math.abs
import kotlin.math.exp
import kotlin.math.pow

/**
 * Steadies the tilts of camera frames: it follows a turning camera closely, and holds still with one that does not.
 * Make a new one for each camera session, and call it from one thread. tilt/smoothing.py explains the numbers.
 */
class TiltSmoother {
    private var lastTimeS: Double? = null
    private var lastDeg = 0.0
    private var shownDeg = 0.0
    private var speed = 0.0
    private var agreedS = 0.0

    /** The tilt to show for a frame. [timeS] is when it was taken, in seconds since any fixed moment. */
    @JvmOverloads
    fun update(tiltDeg: Double, confidence: Double, timeS: Double = System.nanoTime() / 1e9): Double {
        val elapsedS = timeS - (lastTimeS ?: timeS)
        require((tiltDeg + timeS).isFinite() && confidence in 0.0..1.0 && elapsedS >= 0) {
            "A frame needs a tilt, a confidence from 0 to 1, and a time no earlier than the last."
        }
        if (lastTimeS == null) shownDeg = tiltDeg
        val step = wrap(tiltDeg - lastDeg)
        val gap = wrap(tiltDeg - shownDeg)
        if (abs(step) > JUMP_DEG) {
            agreedS = 0.0
        } else if (elapsedS > 0) {
            agreedS += elapsedS * confidence
            speed += (step / elapsedS - speed) * (1 - exp(-elapsedS / SPEED_S))
        }
        val rate = confidence * RATE_PER_S * (1 + (speed / BRISK_DEG_PER_S).pow(2))
        val share = when {
            abs(gap) <= JUMP_DEG -> 1 - exp(-elapsedS * rate)
            agreedS >= JUMP_S -> 1.0
            else -> 0.0
        }
        lastTimeS = timeS
        lastDeg = tiltDeg
        shownDeg = wrap(shownDeg + share * gap)
        return shownDeg
    }

    private companion object {
        const val RATE_PER_S = 2.0
        const val BRISK_DEG_PER_S = 3.0
        const val SPEED_S = 0.4
        const val JUMP_DEG = 20.0
        const val JUMP_S = 0.15
    }
}
