package android.graphics

import kotlin.math.floor

class Bitmap(val width: Int, val height: Int, val config: Config?, val argb: IntArray) {
    enum class Config { ARGB_8888, HARDWARE }

    var isRecycled = false
        private set

    fun getPixels(pixels: IntArray, offset: Int, stride: Int, x: Int, y: Int, width: Int, height: Int) {
        check(!isRecycled && config != Config.HARDWARE) { "the pixels cannot be read" }
        require(x >= 0 && y >= 0 && x + width <= this.width && y + height <= this.height && stride >= width)
        repeat(height) { System.arraycopy(argb, (y + it) * this.width + x, pixels, offset + it * stride, width) }
    }

    fun copy(config: Config, isMutable: Boolean): Bitmap? =
        Bitmap(width, height, config, argb.clone()).also(copies::add)

    fun recycle() {
        isRecycled = true
    }

    companion object {
        val copies = mutableListOf<Bitmap>()

        @JvmStatic
        fun createBitmap(width: Int, height: Int, config: Config) =
            Bitmap(width, height, config, IntArray(width * height))
    }
}

class Matrix {
    val values = FloatArray(9)

    fun setValues(values: FloatArray) = System.arraycopy(values, 0, this.values, 0, 9)
}

class Paint(val flags: Int) {
    companion object {
        const val FILTER_BITMAP_FLAG = 2
    }
}

class Canvas(private val target: Bitmap) {
    /** Takes the nearest pixel, and leaves what falls outside the bitmap empty. */
    fun drawBitmap(bitmap: Bitmap, matrix: Matrix, paint: Paint?) {
        val source = IntArray(bitmap.argb.size)
        bitmap.getPixels(source, 0, bitmap.width, 0, 0, bitmap.width, bitmap.height)
        val m = matrix.values
        require(m.drop(6) == listOf(0f, 0f, 1f))
        val determinant = m[0] * m[4] - m[1] * m[3]
        for (index in target.argb.indices) {
            val u = index % target.width + 0.5 - m[2]
            val v = index / target.width + 0.5 - m[5]
            val x = floor((m[4] * u - m[1] * v) / determinant).toInt()
            val y = floor((m[0] * v - m[3] * u) / determinant).toInt()
            val isInside = x in 0 until bitmap.width && y in 0 until bitmap.height
            if (isInside) target.argb[index] = source[y * bitmap.width + x]
        }
    }
}
