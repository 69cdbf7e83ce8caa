package io.github.ulysses4j.memory;

import static java.nio.file.StandardOpenOption.CREATE_NEW;
import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.github.ulysses4j.memory.internal.ByteSizes;
import io.github.ulysses4j.memory.io.FileMessages;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.UUID;

/**
 * Allocates memory-mapped files in one folder. They are unlinked as they are opened, so even a
 * killed process leaves none behind.
 */
record MappedFileAllocator(Path folder) implements BlockAllocator {
  private static final int ZEROS = 1 << 20;

  MappedFileAllocator {
    if (!Files.isDirectory(folder) || !Files.isWritable(folder)) {
      throw new IllegalArgumentException(
          "Cannot offload to %s: it is not a folder that can be written. Make it, or name another."
              .formatted(folder));
    }
  }

  @Override
  @SuppressWarnings("MustBeClosedChecker") // the block owns its arena
  public Optional<Block> allocate(long bytes) {
    Path path = folder.resolve(".ulysses-offload-" + UUID.randomUUID());
    Arena arena = Arena.ofShared();
    try (var file = FileChannel.open(path, CREATE_NEW, READ, WRITE, DELETE_ON_CLOSE)) {
      // Reserve the disk space now by writing zeros. In a sparse file, a full disk would later
      // cause a bus error.
      ByteBuffer zeros = ByteBuffer.allocate((int) Math.min(bytes, ZEROS));
      while (file.position() < bytes) {
        file.write(zeros.clear().limit((int) Math.min(ZEROS, bytes - file.position())));
      }
      var region = new MemoryRegion.Host(file.map(FileChannel.MapMode.READ_WRITE, 0, bytes, arena));
      return Optional.of(
          new Block(region, () -> {}, () -> HostAllocator.freeUnlessInUse(arena::close, bytes)));
    } catch (IOException e) {
      arena.close();
      String message =
          "Cannot offload %s more to %s: %s. Free some space, or name another folder."
              .formatted(ByteSizes.format(bytes), folder, FileMessages.reasonOf(e));
      throw new UncheckedIOException(message, new IOException(message, e));
    }
  }
}
