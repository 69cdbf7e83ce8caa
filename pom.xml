<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.github.ulysses4j</groupId>
  <artifactId>ulysses4j</artifactId>
  <version>0.1.0-SNAPSHOT</version>
  <packaging>pom</packaging>
  <name>ulysses4j</name>
  <description>Sequence-parallel attention for the JVM</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0</url>
    </license>
  </licenses>

  <modules>
    <module>native</module>
    <module>bindings</module>
    <module>memory</module>
    <module>collectives</module>
    <module>attention</module>
    <module>samples/basics</module>
    <module>samples/transformer</module>
    <module>samples/cli</module>
    <module>samples/gpu-check</module>
    <module>jmh</module>
    <module>samples/architecture</module>
  </modules>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- The time of every entry in every archive, so that two builds give the same bytes. -->
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <maven.compiler.release>22</maven.compiler.release>
    <jmh.version>1.37</jmh.version>
    <!-- Added to the test JVMs, for example -Dtest.jvm.flags=-XX:UseAVX=2 -->
    <test.jvm.flags/>
    <!--
      The modules whose tests keep both cores busy use these as their test.jvm.flags. The file says
      why. The JVM's output is off, since it would announce the file on Surefire's channel.
    -->
    <test.limited.jit>-XX:+UnlockDiagnosticVMOptions -XX:-DisplayVMOutput -XX:CompilerDirectivesFile="${maven.multiModuleProjectDirectory}/.mvn/test-jit-directives.json"</test.limited.jit>
    <!-- The caller's environment overrides these three, through the profiles named callers-*. -->
    <test.emulator.arch>sm_80</test.emulator.arch>
    <test.emulator.devices>8</test.emulator.devices>
    <test.library.path/>
    <!-- False in the modules that ./ulysses runs -->
    <launcher.skip>true</launcher.skip>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-kernels</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-bindings</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-collectives</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-bindings</artifactId>
        <version>${project.version}</version>
        <type>test-jar</type>
        <scope>test</scope>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-memory</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-collectives</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.github.ulysses4j</groupId>
        <artifactId>ulysses4j-attention</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>com.fasterxml.jackson.core</groupId>
        <artifactId>jackson-core</artifactId>
        <version>2.23.0</version>
      </dependency>
      <dependency>
        <groupId>com.fasterxml.jackson.jr</groupId>
        <artifactId>jackson-jr-objects</artifactId>
        <version>2.23.0</version>
      </dependency>
      <dependency>
        <groupId>info.picocli</groupId>
        <artifactId>picocli</artifactId>
        <version>4.7.7</version>
      </dependency>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.14.5</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.jspecify</groupId>
      <artifactId>jspecify</artifactId>
      <version>1.0.1</version>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-clean-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.5.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.16.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.6.1</version>
          <configuration>
            <useModulePath>false</useModulePath>
            <!-- On two cores, a concurrent collector only takes time from the tests and the JIT. -->
            <argLine>-XX:+UseSerialGC --add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED ${test.jvm.flags}</argLine>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.5.1</version>
          <configuration>
            <archive>
              <manifest>
                <addDefaultImplementationEntries>true</addDefaultImplementationEntries>
              </manifest>
            </archive>
          </configuration>
        </plugin>
        <plugin>
          <!-- In no phase: ./ulysses calls it, to put a program and its dependencies in one jar. -->
          <artifactId>maven-shade-plugin</artifactId>
          <version>3.6.1</version>
          <configuration>
            <skip>${launcher.skip}</skip>
            <outputFile>${project.build.directory}/launcher.jar</outputFile>
            <filters>
              <filter>
                <artifact>*:*</artifact>
                <excludes>
                  <exclude>**/module-info.class</exclude>
                </excludes>
              </filter>
            </filters>
            <transformers>
              <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
            </transformers>
          </configuration>
        </plugin>
        <plugin>
          <groupId>org.codehaus.mojo</groupId>
          <artifactId>exec-maven-plugin</artifactId>
          <version>3.6.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.2.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-deploy-plugin</artifactId>
          <version>3.2.0</version>
        </plugin>
        <!-- A published module names the next two in its own build. -->
        <plugin>
          <artifactId>maven-source-plugin</artifactId>
          <version>3.4.0</version>
          <executions>
            <execution>
              <goals>
                <goal>jar-no-fork</goal>
              </goals>
            </execution>
          </executions>
        </plugin>
        <plugin>
          <artifactId>maven-javadoc-plugin</artifactId>
          <version>3.12.0</version>
          <configuration>
            <!-- A comment need not repeat itself in tags. samples/architecture checks that it exists. -->
            <doclint>all,-missing</doclint>
            <failOnWarnings>true</failOnWarnings>
            <excludePackageNames>*.internal:*.mpi:*.memory.*:*.collectives.*:*.attention.*</excludePackageNames>
            <quiet>true</quiet>
            <notimestamp>true</notimestamp>
            <locale>en</locale>
            <bottom>Licensed under Apache-2.0.</bottom>
            <detectJavaApiLink>false</detectJavaApiLink>
            <detectOfflineLinks>false</detectOfflineLinks>
            <additionalOptions>
              <!-- Javadoc has no option of its own against the notice that the Vector API is incubating. -->
              <option>-XD-Xlint:-incubating</option>
            </additionalOptions>
            <additionalJOptions>
              <option>-J-XX:TieredStopAtLevel=1</option>
            </additionalJOptions>
          </configuration>
          <executions>
            <execution>
              <goals>
                <goal>jar</goal>
              </goals>
            </execution>
          </executions>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>

  <profiles>
    <profile>
      <!-- Apart, because DJL's engine is a download of over 100 MB. -->
      <id>djl</id>
      <modules>
        <module>samples/djl</module>
      </modules>
    </profile>

    <profile>
      <!-- A toolchain would not do: the jar tool runs inside Maven, and must read our module descriptors. -->
      <id>older-java</id>
      <activation>
        <jdk>(,22)</jdk>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-enforcer-plugin</artifactId>
            <version>3.7.0</version>
            <executions>
              <execution>
                <goals>
                  <goal>enforce</goal>
                </goals>
                <configuration>
                  <rules>
                    <requireJavaVersion>
                      <version>[22,)</version>
                      <message>Maven runs on Java ${java.version}, but ulysses4j needs JDK 22 or later. Use ./mvnw, which finds one that is installed, or set JAVA_HOME.</message>
                    </requireJavaVersion>
                  </rules>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>

    <profile>
      <!-- Tests run on the emulator where there is no GPU. -Pemulator and -P-emulator decide otherwise. -->
      <id>emulator</id>
      <activation>
        <file>
          <missing>/dev/nvidiactl</missing>
        </file>
      </activation>
      <build>
        <pluginManagement>
          <plugins>
            <plugin>
              <artifactId>maven-surefire-plugin</artifactId>
              <configuration>
                <environmentVariables>
                  <LD_LIBRARY_PATH>${maven.multiModuleProjectDirectory}/native/target/emulator${test.library.path}</LD_LIBRARY_PATH>
                  <CUDA_EMULATOR_ARCH>${test.emulator.arch}</CUDA_EMULATOR_ARCH>
                  <CUDA_EMULATOR_DEVICES>${test.emulator.devices}</CUDA_EMULATOR_DEVICES>
                </environmentVariables>
              </configuration>
            </plugin>
          </plugins>
        </pluginManagement>
      </build>
    </profile>

    <profile>
      <id>callers-arch</id>
      <activation>
        <property>
          <name>env.CUDA_EMULATOR_ARCH</name>
        </property>
      </activation>
      <properties>
        <test.emulator.arch>${env.CUDA_EMULATOR_ARCH}</test.emulator.arch>
      </properties>
    </profile>

    <profile>
      <id>callers-devices</id>
      <activation>
        <property>
          <name>env.CUDA_EMULATOR_DEVICES</name>
        </property>
      </activation>
      <properties>
        <test.emulator.devices>${env.CUDA_EMULATOR_DEVICES}</test.emulator.devices>
      </properties>
    </profile>

    <profile>
      <id>callers-libraries</id>
      <activation>
        <property>
          <name>env.LD_LIBRARY_PATH</name>
        </property>
      </activation>
      <properties>
        <test.library.path>:${env.LD_LIBRARY_PATH}</test.library.path>
      </properties>
    </profile>

    <profile>
      <!-- Check with ./mvnw -Plint verify, and format with ./mvnw -Plint spotless:apply -->
      <id>lint</id>
      <properties>
        <errorprone.flags>-XepExcludedPaths:.*/target/generated-(test-)?sources/.*</errorprone.flags>
        <!-- JMH and picocli set these fields by reflection. -->
        <nullaway.injected>org.openjdk.jmh.annotations.Param,picocli.CommandLine.Spec,picocli.CommandLine.Mixin,picocli.CommandLine.ParentCommand,picocli.CommandLine.Option,picocli.CommandLine.Parameters</nullaway.injected>
        <nullaway.flags>-Xep:NullAway:ERROR -XepOpt:NullAway:JSpecifyMode=true -XepOpt:NullAway:AnnotatedPackages=io.github.ulysses4j -XepOpt:NullAway:CustomInitializerAnnotations=org.openjdk.jmh.annotations.Setup -XepOpt:NullAway:ExcludedFieldAnnotations=${nullaway.injected}</nullaway.flags>
      </properties>
      <build>
        <plugins>
          <plugin>
            <!-- Classes left by a plain build would count as up to date, and go unchecked. -->
            <artifactId>maven-clean-plugin</artifactId>
            <executions>
              <execution>
                <id>force-recompilation</id>
                <phase>initialize</phase>
                <goals>
                  <goal>clean</goal>
                </goals>
                <configuration>
                  <excludeDefaultDirectories>true</excludeDefaultDirectories>
                  <filesets>
                    <fileset>
                      <directory>${project.build.directory}</directory>
                      <includes>
                        <include>classes/**</include>
                        <include>test-classes/**</include>
                        <include>generated-sources/annotations/**</include>
                      </includes>
                    </fileset>
                  </filesets>
                </configuration>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <!-- .mvn/jvm.config opens javac's packages to Error Prone and the formatter. -->
            <artifactId>maven-compiler-plugin</artifactId>
            <configuration>
              <compilerArgs>
                <!-- The Vector API is incubating, and JMH's processor claims only its own annotations. -->
                <arg>-Xlint:all,-incubating,-processing</arg>
                <arg>-Werror</arg>
                <arg>-XDcompilePolicy=simple</arg>
                <arg>--should-stop=ifError=FLOW</arg>
              </compilerArgs>
              <annotationProcessorPaths>
                <path>
                  <groupId>com.google.errorprone</groupId>
                  <artifactId>error_prone_core</artifactId>
                  <version>2.54.0</version>
                </path>
                <path>
                  <groupId>com.uber.nullaway</groupId>
                  <artifactId>nullaway</artifactId>
                  <version>0.14.4</version>
                </path>
              </annotationProcessorPaths>
            </configuration>
            <executions>
              <execution>
                <id>default-compile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>-Xplugin:ErrorProne ${errorprone.flags} ${nullaway.flags}</arg>
                  </compilerArgs>
                </configuration>
              </execution>
              <execution>
                <id>default-testCompile</id>
                <configuration>
                  <compilerArgs combine.children="append">
                    <arg>-Xplugin:ErrorProne ${errorprone.flags} -Xep:NullAway:OFF</arg>
                  </compilerArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <groupId>com.diffplug.spotless</groupId>
            <artifactId>spotless-maven-plugin</artifactId>
            <version>3.12.0</version>
            <configuration>
              <java>
                <googleJavaFormat>
                  <!-- 1.37.0 does not work with this Spotless. -->
                  <version>1.36.1</version>
                </googleJavaFormat>
              </java>
            </configuration>
            <executions>
              <execution>
                <goals>
                  <goal>check</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
