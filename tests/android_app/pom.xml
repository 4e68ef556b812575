<!-- What .ci/fetch-kotlin gets from Maven Central. Nothing is built with it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tiltkeras</groupId>
  <artifactId>test-tools</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all</artifactId>
      <version>16-robolectric-13921718</version>
    </dependency>
    <dependency>
      <groupId>com.guardsquare</groupId>
      <artifactId>proguard-base</artifactId>
      <version>7.8.2</version>
    </dependency>
    <!-- The last release that is not only in Google's own repository. -->
    <dependency>
      <groupId>com.android.tools.build</groupId>
      <artifactId>manifest-merger</artifactId>
      <version>25.3.0</version>
    </dependency>
  </dependencies>
</project>
