package tiltkeras.sample

import android.app.Activity
import android.content.Intent
import android.graphics.Bitmap
import android.graphics.ImageDecoder
import android.net.Uri
import android.os.Bundle
import android.view.Gravity
import android.view.ViewGroup.LayoutParams.MATCH_PARENT
import android.widget.Button
import android.widget.ImageView
import android.widget.LinearLayout
import android.widget.TextView
import java.util.concurrent.Executors
import kotlin.math.max
import tiltkeras.TiltEstimator
import tiltkeras.applyTo

/** Shows a picked photo above its straightened copy. */
class PhotoActivity : Activity() {
    private val worker = Executors.newSingleThreadExecutor()
    private val estimator = lazy { TiltEstimator(this, TiltEstimator.PHOTO_MODEL) }
    private val status by lazy { TextView(this).apply { gravity = Gravity.CENTER } }
    private val before by lazy { ImageView(this).apply { contentDescription = "The photo" } }
    private val after by lazy { ImageView(this).apply { contentDescription = "The photo, straightened" } }

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        val column = LinearLayout(this).apply {
            orientation = LinearLayout.VERTICAL
            fitsSystemWindows = true
        }
        fun addButton(label: String, action: () -> Unit) = column.addView(
            Button(this).apply {
                text = label
                setOnClickListener { action() }
            },
        )
        column.addView(before, LinearLayout.LayoutParams(MATCH_PARENT, 0, 1f))
        column.addView(status)
        column.addView(after, LinearLayout.LayoutParams(MATCH_PARENT, 0, 1f))
        addButton("Pick a photo") { startActivityForResult(Intent(Intent.ACTION_GET_CONTENT).setType("image/*"), 0) }
        addButton("Live level") { startActivity(Intent(this, LevelActivity::class.java)) }
        setContentView(column)
    }

    override fun onActivityResult(requestCode: Int, resultCode: Int, data: Intent?) {
        super.onActivityResult(requestCode, resultCode, data)
        val uri = data?.data ?: return
        show(null, null, "Measuring…")
        worker.execute {
            try {
                val photo = decode(uri)
                val tilt = estimator.value.estimate(photo)
                val straight = if (tilt.shouldTurn) tilt.levelling.applyTo(photo) else photo
                show(photo, straight, "Tilt %+.1f°, turned %+.1f°: %s".format(tilt.tiltDeg, tilt.turnDeg, tilt.reason))
            } catch (error: Exception) {
                show(null, null, "Could not straighten it: ${error.message}")
            }
        }
    }

    override fun onDestroy() {
        worker.execute { if (estimator.isInitialized()) estimator.value.close() }
        worker.shutdown()
        super.onDestroy()
    }

    /** With its EXIF turn applied, and small enough to draw: a view refuses a 50 MP bitmap. */
    private fun decode(uri: Uri): Bitmap =
        ImageDecoder.decodeBitmap(ImageDecoder.createSource(contentResolver, uri)) { decoder, info, _ ->
            decoder.setAllocator(ImageDecoder.ALLOCATOR_SOFTWARE)
            decoder.setTargetSampleSize(max(info.size.width, info.size.height) / LONGEST_SIDE + 1)
        }

    private fun show(photo: Bitmap?, straight: Bitmap?, words: String) = runOnUiThread {
        before.setImageBitmap(photo)
        after.setImageBitmap(straight)
        status.text = words
    }

    private companion object {
        const val LONGEST_SIDE = 3000
    }
}
