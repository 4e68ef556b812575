<manifest xmlns:android="http://schemas.android.com/apk/res/android">

    <uses-permission android:name="android.permission.CAMERA" />
    <uses-feature android:name="android.hardware.camera" android:required="false" />

    <application android:label="Tilt" android:theme="@android:style/Theme.DeviceDefault.NoActionBar">
        <activity android:name=".PhotoActivity" android:configChanges="orientation|screenSize|screenLayout"
            android:exported="true">
            <intent-filter>
                <action android:name="android.intent.action.MAIN" />
                <category android:name="android.intent.category.LAUNCHER" />
            </intent-filter>
        </activity>

        <!-- A TextureView shows the camera upright only in the device's natural orientation. Without the property,
             tablets on Android 16 would turn the screen all the same. -->
        <activity android:name=".LevelActivity" android:exported="false" android:screenOrientation="nosensor">
            <property android:name="android.window.PROPERTY_COMPAT_ALLOW_RESTRICTED_RESIZABILITY"
                android:value="true" />
        </activity>
    </application>
</manifest>
