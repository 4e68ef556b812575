// The module is compiled against Android's real classes, but their bitmaps and assets are native code. So when the
// tests run it on a JVM, the classes in this folder take their place.

package android.content

import android.content.res.AssetManager

class Context(val assets: AssetManager)
