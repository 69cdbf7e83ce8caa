<?xml version="1.0" encoding="UTF-8"?>
<!-- A user's project, which package-check builds outside the checkout. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId>
  <artifactId>consumer</artifactId>
  <version>1</version>

  <properties>
    <maven.compiler.release>22</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-attention</artifactId>
      <version>${ulysses4j.version}</version>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>gpu</id>
      <dependencies>
        <dependency>
          <groupId>io.github.ulysses4j</groupId>
          <artifactId>ulysses4j-kernels</artifactId>
          <version>${ulysses4j.version}</version>
          <scope>runtime</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
