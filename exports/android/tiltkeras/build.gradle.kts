plugins {
    id("com.android.library")
}

android {
    namespace = "tiltkeras.library"
    compileSdk = 36
    defaultConfig {
        minSdk = 24
        consumerProguardFiles("consumer-rules.pro")
    }
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }
}

// LiteRT is compiled with Kotlin 2.4, which a 2.2 compiler refuses to read unless it is told to.
kotlin {
    compilerOptions.freeCompilerArgs.add("-Xskip-metadata-version-check")
}

dependencies {
    // Not `api`, so that the app's own compiler never meets it.
    implementation("com.google.ai.edge.litert:litert:2.3.2") {
        // Model delivery through Play is unused, and brings a WorkManager that crashes minified apps at start.
        exclude(group = "com.google.android.play")
        // The app keeps the standard library of its own Kotlin.
        exclude(group = "org.jetbrains.kotlin")
    }
}
