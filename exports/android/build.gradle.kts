plugins {
    // 9.1 is the first release whose R8 reads LiteRT's Kotlin 2.4 metadata. It brings Kotlin with it.
    id("com.android.application") version "9.1.1" apply false
    id("com.android.library") version "9.1.1" apply false
}
