# LiteRT's native code finds these by name, and aborts the app if a minified build has renamed or dropped them.
-keep class com.google.ai.edge.litert.LiteRtException { <init>(...); }
-keep class com.google.ai.edge.litert.TensorBufferRequirements { <init>(...); }
-keep class com.google.ai.edge.litert.TensorType { <init>(...); }
-keep class com.google.ai.edge.litert.TensorType$* { <init>(...); public static <fields>; }
-keepclasseswithmembernames,includedescriptorclasses class com.google.ai.edge.litert.** { native <methods>; }

# Only LiteRT's model delivery refers to these, and build.gradle.kts leaves them out.
-dontwarn com.google.android.play.**
