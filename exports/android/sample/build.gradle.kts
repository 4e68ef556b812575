plugins {
    id("com.android.application")
}

android {
    namespace = "tiltkeras.sample"
    compileSdk = 36
    defaultConfig {
        minSdk = 28
        targetSdk = 36
        versionCode = 1
    }
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }

    // The shipped weights learned mostly from research-only photos. Name your own export's folder to use that.
    sourceSets.getByName("main").assets.directories.add("../../default")
    androidResources.ignoreAssetsPatterns += listOf("!*.npz", "!*.json", "!tilt_fp*")

    // Signed with the debug key, so that a minified build can be tried on a phone.
    buildTypes.getByName("release") {
        isMinifyEnabled = true
        proguardFiles(getDefaultProguardFile("proguard-android-optimize.txt"))
        signingConfig = signingConfigs.getByName("debug")
    }
}

dependencies {
    implementation(project(":tiltkeras"))
}
