<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.github.ulysses4j</groupId>
    <artifactId>ulysses4j</artifactId>
    <version>0.1.0-SNAPSHOT</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>

  <artifactId>ulysses4j-basics</artifactId>
  <description>Short programs to learn from</description>

  <properties>
    <maven.install.skip>true</maven.install.skip>
    <maven.deploy.skip>true</maven.deploy.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-attention</artifactId>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-bindings</artifactId>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-bindings</artifactId>
      <type>test-jar</type>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-kernels</artifactId>
      <scope>runtime</scope>
    </dependency>
  </dependencies>
</project>
