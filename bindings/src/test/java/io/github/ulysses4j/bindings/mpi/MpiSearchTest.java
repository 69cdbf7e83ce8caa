package io.github.ulysses4j.bindings.mpi;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

@EnabledOnOs(OS.LINUX)
class MpiSearchTest {
  private static final String PROPERTY = "ulysses4j.mpi.library";

  @AfterEach
  void forgetTheSetting() {
    System.clearProperty(PROPERTY);
  }

  @Test
  void anEmptyFolderIsNamedWithTheWayOut(@TempDir Path folder) {
    System.setProperty(PROPERTY, folder.toString());
    assertThatThrownBy(() -> Mpi.load(MpiFamily.OPEN_MPI))
        .isInstanceOf(LibraryUnavailableException.class)
        .hasMessageContainingAll("libmpi.so.40", folder + ": not there", "ULYSSES4J_MPI_LIBRARY");
  }

  @Test
  void anotherLibraryIsRefused() {
    System.setProperty(PROPERTY, System.getProperty("java.home") + "/lib/libjava.so");
    assertThatThrownBy(() -> Mpi.load(MpiFamily.MPICH))
        .isInstanceOf(LibraryUnavailableException.class)
        .hasMessageContaining("not this library: it lacks MPI_Get_library_version");
  }
}
