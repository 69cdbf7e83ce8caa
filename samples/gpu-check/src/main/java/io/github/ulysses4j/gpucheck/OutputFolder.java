package io.github.ulysses4j.gpucheck;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import com.fasterxml.jackson.jr.ob.JSON.Feature;
import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.memory.AtomicFiles;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/**
 * Writes report.md, report.json and logs.zip. Each file is forced to disk before it replaces its
 * previous version, since a GPU fault can take the machine down. The logs are collected in a
 * temporary folder, which closing deletes. Thread-safe.
 */
final class OutputFolder implements AutoCloseable {
  /** The archive keeps only the last 2 MiB of each log. Profiles are kept whole. */
  private static final int MAX_LOG_BYTES = 2 << 20;

  final Path logs;
  private final Path folder;
  private boolean closed;

  OutputFolder(Path folder) throws IOException {
    this.folder = Files.createDirectories(folder);
    logs = Files.createTempDirectory("ulysses4j-gpu-check").toAbsolutePath();
  }

  synchronized void save(CheckReport report) throws IOException {
    if (!closed) {
      String json = ChildJson.MAPPER.with(Feature.PRETTY_PRINT_OUTPUT).asString(report);
      AtomicFiles.write(
          Map.of(
              folder.resolve("report.json"), (json + "\n").getBytes(UTF_8),
              folder.resolve("report.md"), MarkdownReport.of(report).getBytes(UTF_8)),
          NOFOLLOW_LINKS);
    }
  }

  synchronized void archiveLogs() throws IOException {
    if (closed) {
      return;
    }
    var archive = new ByteArrayOutputStream();
    try (var zip = new ZipOutputStream(archive);
        Stream<Path> files = Files.list(logs)) {
      for (Path log : files.filter(Files::isRegularFile).sorted().toList()) {
        try {
          int limit = log.toString().endsWith(".ncu-rep") ? Integer.MAX_VALUE : MAX_LOG_BYTES;
          byte[] bytes = ChildProcesses.lastBytes(log, limit);
          zip.putNextEntry(new ZipEntry("logs/" + log.getFileName()));
          zip.write(bytes);
        } catch (NoSuchFileException _) {
          // A running process has deleted its temporary file since the listing.
        }
      }
    }
    AtomicFiles.write(Map.of(folder.resolve("logs.zip"), archive.toByteArray()), NOFOLLOW_LINKS);
  }

  /** Archives the logs a last time, and deletes them. */
  @Override
  public synchronized void close() throws IOException {
    if (!closed) {
      archiveLogs();
      closed = true;
      try (Stream<Path> files = Files.walk(logs)) {
        for (Path file : files.toList().reversed()) {
          Files.deleteIfExists(file);
        }
      }
    }
  }
}
