package tiltkeras.sample

import android.Manifest
import android.app.Activity
import android.content.pm.PackageManager
import android.graphics.Color
import android.graphics.SurfaceTexture
import android.hardware.camera2.CameraCaptureSession
import android.hardware.camera2.CameraCharacteristics
import android.hardware.camera2.CameraDevice
import android.hardware.camera2.CameraManager
import android.hardware.camera2.params.OutputConfiguration
import android.hardware.camera2.params.SessionConfiguration
import android.os.Bundle
import android.util.Size
import android.view.Gravity
import android.view.Surface
import android.view.TextureView
import android.view.View
import android.view.ViewGroup.LayoutParams.MATCH_PARENT
import android.view.ViewGroup.LayoutParams.WRAP_CONTENT
import android.widget.FrameLayout
import android.widget.TextView
import java.util.concurrent.Executors
import kotlin.math.abs
import kotlin.math.min
import tiltkeras.TiltEstimator
import tiltkeras.TiltSmoother

/** Shows the camera with a line that lies level in the scene. */
class LevelActivity : Activity(), TextureView.SurfaceTextureListener {
    private val worker = Executors.newSingleThreadExecutor()
    private val estimator = lazy { TiltEstimator(this, TiltEstimator.FRAME_MODEL) }
    private val smoother = TiltSmoother()
    private val screen by lazy { FrameLayout(this).apply { fitsSystemWindows = true } }
    private val preview by lazy { TextureView(this) }
    private val line by lazy { View(this) }
    private val status by lazy { TextView(this).apply { gravity = Gravity.CENTER } }

    // These belong to the main thread.
    private var camera: CameraDevice? = null
    private var isInFront = false
    private var isOpening = false
    private var isMeasuring = false
    private var frameSize = Size(1, 1)

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        preview.surfaceTextureListener = this
        status.textSize = 24f
        screen.addView(preview)
        screen.addView(line, FrameLayout.LayoutParams(MATCH_PARENT, 6, Gravity.CENTER))
        screen.addView(status, FrameLayout.LayoutParams(MATCH_PARENT, WRAP_CONTENT, Gravity.BOTTOM))
        setContentView(screen)
        if (!mayUseCamera()) requestPermissions(arrayOf(Manifest.permission.CAMERA), 0)
    }

    override fun onResume() {
        super.onResume()
        isInFront = true
        openCamera()
    }

    override fun onPause() {
        isInFront = false
        camera?.close()
        camera = null
        super.onPause()
    }

    override fun onDestroy() {
        worker.execute { if (estimator.isInitialized()) estimator.value.close() }
        worker.shutdown()
        super.onDestroy()
    }

    override fun onSurfaceTextureAvailable(texture: SurfaceTexture, width: Int, height: Int) = openCamera()

    override fun onSurfaceTextureSizeChanged(texture: SurfaceTexture, width: Int, height: Int) = Unit

    override fun onSurfaceTextureDestroyed(texture: SurfaceTexture) = true

    /** Frames that come while one is being measured are skipped. */
    override fun onSurfaceTextureUpdated(texture: SurfaceTexture) {
        if (isMeasuring || !isInFront) return
        val frame = preview.getBitmap(frameSize.width, frameSize.height) ?: return
        isMeasuring = true
        worker.execute {
            val result = runCatching {
                val tilt = estimator.value.estimate(frame)
                smoother.update(tilt.tiltDeg, tilt.confidence) to tilt.confidence
            }
            frame.recycle()
            runOnUiThread { result.onSuccess { (tiltDeg, confidence) -> show(tiltDeg, confidence) }.onFailure(::fail) }
        }
    }

    private fun show(tiltDeg: Double, confidence: Double) {
        isMeasuring = false
        val offLevelDeg = Math.IEEEremainder(tiltDeg, 90.0)
        line.rotation = -tiltDeg.toFloat() // views turn clockwise
        line.alpha = confidence.toFloat()
        line.setBackgroundColor(if (abs(offLevelDeg) < 1) Color.GREEN else Color.YELLOW)
        status.text = "%+.1f°".format(offLevelDeg)
    }

    private fun fail(error: Throwable) {
        status.text = "Stopped: ${error.message}"
    }

    private fun mayUseCamera() = checkSelfPermission(Manifest.permission.CAMERA) == PackageManager.PERMISSION_GRANTED

    private fun openCamera() {
        val texture = preview.surfaceTexture
        status.text = if (mayUseCamera()) "" else "The level needs permission to use the camera."
        if (texture == null || !isInFront || isOpening || camera != null || !mayUseCamera()) return
        runCatching {
            val cameras = getSystemService(CAMERA_SERVICE) as CameraManager
            val id = checkNotNull(cameras.cameraIdList.firstOrNull()) { "this device has no camera." }
            fitPreview(texture, cameras.getCameraCharacteristics(id))
            cameras.openCamera(id, mainExecutor, Streaming(texture))
            isOpening = true
        }.onFailure(::fail)
    }

    /** A stretched picture would have other angles, so the view and the measured frames keep the camera's shape. */
    private fun fitPreview(texture: SurfaceTexture, traits: CameraCharacteristics) {
        val sizes = checkNotNull(traits[CameraCharacteristics.SCALER_STREAM_CONFIGURATION_MAP])
            .getOutputSizes(SurfaceTexture::class.java)
        val size = sizes.minBy { abs(it.width - 640) + abs(it.height - 480) }
        texture.setDefaultBufferSize(size.width, size.height)
        val liesOnItsSide = (traits[CameraCharacteristics.SENSOR_ORIENTATION] ?: 0) % 180 != 0
        frameSize = if (liesOnItsSide) Size(size.height, size.width) else size
        // Scaled, because a view that is resized sets the camera's buffers to its own size.
        val stretch = preview.width.toFloat() * frameSize.height / (preview.height * frameSize.width)
        preview.scaleX = min(1f, 1 / stretch)
        preview.scaleY = min(1f, stretch)
    }

    private inner class Streaming(private val texture: SurfaceTexture) : CameraDevice.StateCallback() {
        override fun onOpened(device: CameraDevice) {
            isOpening = false
            if (!isInFront) return device.close()
            camera = device
            runCatching { stream(device, Surface(texture)) }.onFailure(::fail)
        }

        override fun onDisconnected(device: CameraDevice) = onError(device, ERROR_CAMERA_IN_USE)

        override fun onError(device: CameraDevice, error: Int) {
            device.close()
            camera = null
            isOpening = false
            status.text = "The camera is not available (error $error)."
        }
    }

    private fun stream(device: CameraDevice, surface: Surface) {
        val request = device.createCaptureRequest(CameraDevice.TEMPLATE_PREVIEW).apply { addTarget(surface) }.build()
        val repeating = object : CameraCaptureSession.StateCallback() {
            override fun onConfigured(session: CameraCaptureSession) {
                if (camera == device) runCatching { session.setRepeatingRequest(request, null, null) }.onFailure(::fail)
            }

            override fun onConfigureFailed(session: CameraCaptureSession) {
                status.text = "The camera cannot show a preview."
            }
        }
        val outputs = listOf(OutputConfiguration(surface))
        device.createCaptureSession(
            SessionConfiguration(SessionConfiguration.SESSION_REGULAR, outputs, mainExecutor, repeating),
        )
    }
}
