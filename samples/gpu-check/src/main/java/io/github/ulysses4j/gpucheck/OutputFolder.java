package io.github.ulysses4j.gpucheck;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.memory.AtomicFiles;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/**
 * The three files that the check leaves: the report as text and as JSON, and the archive of logs.
 * Each is forced to disk before it replaces the last, since a GPU fault can take the machine down.
 * The logs themselves are in a temporary folder, which closing deletes. Thread-safe.
 */
final class OutputFolder implements AutoCloseable {
  /** A program that floods its log keeps only this much of the end. */
  private static final int MOST_LOG_BYTES = 2 << 20;

  final Path logs;
  private final Path folder;
  private boolean closed;

  OutputFolder(Path folder) throws IOException {
    this.folder = Files.createDirectories(folder);
    logs = Files.createTempDirectory("ulysses4j-gpu-check").toAbsolutePath();
  }

  synchronized void save(Report report) throws IOException {
    if (!closed) {
      String json = Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsString(report);
      AtomicFiles.write(
          Map.of(
              folder.resolve("report.json"), (json + "\n").getBytes(UTF_8),
              folder.resolve("report.md"), Markdown.of(report).getBytes(UTF_8)),
          NOFOLLOW_LINKS);
    }
  }

  synchronized void archiveLogs() throws IOException {
    if (closed) {
      return;
    }
    var archive = new ByteArrayOutputStream();
    try (var zip = new ZipOutputStream(archive)) {
      for (Path log : logFiles()) {
        try (InputStream bytes = Files.newInputStream(log)) {
          boolean whole = log.toString().endsWith(".ncu-rep");
          bytes.skipNBytes(whole ? 0 : Math.max(0, Files.size(log) - MOST_LOG_BYTES));
          zip.putNextEntry(new ZipEntry("logs/" + log.getFileName()));
          bytes.transferTo(zip);
        } catch (NoSuchFileException _) {
          // It was a running program's temporary file.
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

  private List<Path> logFiles() throws IOException {
    try (Stream<Path> files = Files.list(logs)) {
      return files.filter(Files::isRegularFile).sorted().toList();
    }
  }
}
