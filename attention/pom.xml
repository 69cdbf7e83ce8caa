<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.github.ulysses4j</groupId>
    <artifactId>ulysses4j</artifactId>
    <version>0.1.0-SNAPSHOT</version>
    <relativePath>../pom.xml</relativePath>
  </parent>

  <artifactId>ulysses4j-attention</artifactId>
  <description>Exact attention, on one rank or split along the sequence</description>

  <properties>
    <test.jvm.flags>${test.limited.jit}</test.jvm.flags>
    <ulysses4j.test.interleave>3</ulysses4j.test.interleave>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-collectives</artifactId>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-collectives</artifactId>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-kernels</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.github.ulysses4j</groupId>
      <artifactId>ulysses4j-bindings</artifactId>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-source-plugin</artifactId>
      </plugin>
      <plugin>
        <artifactId>maven-javadoc-plugin</artifactId>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <execution>
            <!-- The tests use jdk.management, which the module does not read. -->
            <id>default-testCompile</id>
            <configuration>
              <useModulePath>false</useModulePath>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- Most of these tests keep one core busy. -->
          <forkCount>2</forkCount>
          <!-- The root package's short tests then come last, so both forks end at about the same time. -->
          <runOrder>reversealphabetical</runOrder>
        </configuration>
        <executions>
          <execution>
            <id>default-test</id>
            <configuration>
              <excludedGroups>hopper</excludedGroups>
            </configuration>
          </execution>
          <execution>
            <!-- A process emulates one architecture, so these tests have a JVM of their own. -->
            <id>hopper</id>
            <goals>
              <goal>test</goal>
            </goals>
            <configuration>
              <groups>hopper</groups>
              <reportNameSuffix>hopper</reportNameSuffix>
              <failIfNoSpecifiedTests>false</failIfNoSpecifiedTests>
              <environmentVariables>
                <CUDA_EMULATOR_ARCH>sm_90</CUDA_EMULATOR_ARCH>
                <!-- Otherwise one block of a persistent kernel would take all the work. -->
                <CUDA_EMULATOR_INTERLEAVE>${ulysses4j.test.interleave}</CUDA_EMULATOR_INTERLEAVE>
              </environmentVariables>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <executions>
          <execution>
            <!-- The contract that users run on their own LocalAttention, and the fixtures that it needs. -->
            <id>local-attention-contract</id>
            <goals>
              <goal>test-jar</goal>
            </goals>
            <configuration>
              <includes>
                <include>**/LocalAttentionContract*.class</include>
                <include>**/testing/AttentionCase*.class</include>
                <include>**/testing/Case*.class</include>
                <include>**/testing/ExpectedResults*.class</include>
                <include>**/testing/LocalAttentionRunner*.class</include>
                <include>**/MaskContract*.class</include>
                <include>**/testing/MaskInputs*.class</include>
                <include>**/testing/Reference*.class</include>
                <include>**/testing/StridePattern*.class</include>
                <include>**/testing/TestSettings*.class</include>
              </includes>
              <excludes>
                <exclude>**/*Test.class</exclude>
              </excludes>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
