<manifest xmlns:android="http://schemas.android.com/apk/res/android" xmlns:tools="http://schemas.android.com/tools">

    <!-- LiteRT asks for these for its model delivery, which is left out, and Play wants a declaration for them.
         This removes them from every library, so an app with a foreground service declares them in its own manifest.
         tools:selector cannot narrow it: the merger then keeps the permissions. -->
    <uses-permission android:name="android.permission.FOREGROUND_SERVICE" tools:node="remove" />
    <uses-permission android:name="android.permission.FOREGROUND_SERVICE_DATA_SYNC" tools:node="remove" />
</manifest>
