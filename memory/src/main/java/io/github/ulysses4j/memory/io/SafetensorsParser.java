package io.github.ulysses4j.memory.io;

import static io.github.ulysses4j.memory.io.FileMessages.quote;
import static io.github.ulysses4j.memory.io.SafetensorsHeader.MAX_AXES;
import static io.github.ulysses4j.memory.io.SafetensorsHeader.MAX_BYTES;
import static io.github.ulysses4j.memory.io.SafetensorsHeader.METADATA_KEY;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import com.fasterxml.jackson.core.io.JsonEOFException;
import io.github.ulysses4j.memory.io.SafetensorsHeader.Entry;
import io.github.ulysses4j.memory.layout.Geometry;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.foreign.MemorySegment;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads one file's safetensors header, and checks it against every rule of the format. */
public final class SafetensorsParser {
  /** The format nests 3 deep. The rest allows for fields of a later version, which are skipped. */
  private static final int MAX_DEPTH = 16;

  private static final int MAX_DIGITS = 100;

  private static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
          .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES) // tensor names never repeat
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxNestingDepth(MAX_DEPTH)
                  .maxNumberLength(MAX_DIGITS)
                  .maxNameLength(MAX_BYTES)
                  .maxStringLength(MAX_BYTES)
                  .build())
          .build();

  private final Path path;
  private final MemorySegment file;
  private final List<Entry> entries = new ArrayList<>();
  private final Map<String, String> metadata = new LinkedHashMap<>();

  /** Takes the whole file. The path is only for messages. */
  public SafetensorsParser(Path path, MemorySegment file) {
    this.path = path;
    this.file = file;
  }

  public SafetensorsHeader parse() throws IOException {
    long length = headerLength();
    readJson(file.asSlice(Long.BYTES, length).toArray(JAVA_BYTE));
    entries.sort(Comparator.comparingLong(Entry::start).thenComparingLong(Entry::end));
    long dataStart = Long.BYTES + length;
    checkEntriesFill(file.byteSize() - dataStart);
    Map<String, Entry> byName = new LinkedHashMap<>();
    entries.forEach(entry -> byName.put(entry.name(), entry));
    return new SafetensorsHeader(
        Collections.unmodifiableMap(byName), Collections.unmodifiableMap(metadata), dataStart);
  }

  private long headerLength() throws IOException {
    long size = file.byteSize();
    if (size == 0) {
      throw refusal("it is empty. Download or save it again.");
    }
    if (size <= Long.BYTES) {
      throw truncated("it has only %d bytes, too few for a header".formatted(size));
    }
    long length = file.get(JAVA_LONG_UNALIGNED.withOrder(LITTLE_ENDIAN), 0);
    boolean opensObject = file.get(JAVA_BYTE, Long.BYTES) == '{';
    if (!opensObject || Long.compareUnsigned(length, MAX_BYTES) > 0) {
      String problem =
          opensObject
              ? "its header claims %s bytes, but the limit is %d"
                  .formatted(Long.toUnsignedString(length), MAX_BYTES)
              : "its header does not start with '{'";
      throw refusal(
          ForeignFormats.explain(file).orElse(problem + ". Check that it is a safetensors file."));
    }
    if (length > size - Long.BYTES) {
      throw truncated(
          "its header needs %d bytes, but only %d follow".formatted(length, size - Long.BYTES));
    }
    return length;
  }

  private void readJson(byte[] header) throws IOException {
    // Given bytes, the parser would guess at other encodings, and let some bad UTF-8 through.
    var text = new InputStreamReader(new ByteArrayInputStream(header), UTF_8.newDecoder());
    try (JsonParser json = JSON.createParser(text)) {
      if (json.nextToken() != JsonToken.START_OBJECT) {
        throw malformed("its header is empty, but must be a JSON object");
      }
      for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
        if (name.equals(METADATA_KEY)) {
          readMetadata(json);
        } else {
          entries.add(readEntry(json, name));
        }
      }
      if (json.nextToken() != null) {
        throw malformed("its header goes on after the JSON object, where only spaces may follow");
      }
    } catch (CharacterCodingException e) {
      throw malformed("its header is not valid UTF-8");
    } catch (StreamConstraintsException e) {
      throw malformed(
          "its header nests deeper than %d levels, or has a number of more than %d digits"
              .formatted(MAX_DEPTH, MAX_DIGITS));
    } catch (JsonEOFException e) {
      throw malformed("its header ends before its JSON object does");
    } catch (JsonProcessingException e) {
      throw malformed(
          "its header is not valid JSON with unique keys (%s)"
              .formatted(FileMessages.shorten(e.getOriginalMessage())));
    }
  }

  private void readMetadata(JsonParser json) throws IOException {
    JsonToken token = json.nextToken();
    if (token == JsonToken.VALUE_NULL) {
      return; // Hugging Face's reader accepts this too
    }
    if (token != JsonToken.START_OBJECT) {
      throw malformed(METADATA_KEY + " must be an object that maps strings to strings");
    }
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      if (json.nextToken() != JsonToken.VALUE_STRING) {
        throw malformed("the value of metadata key %s must be a string".formatted(quote(key)));
      }
      metadata.put(key, json.getText());
    }
  }

  private Entry readEntry(JsonParser json, String name) throws IOException {
    if (json.nextToken() != JsonToken.START_OBJECT) {
      throw malformed(name, "must be an object with dtype, shape and data_offsets");
    }
    String type = null;
    long[] shape = null;
    long[] offsets = null;
    for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
      JsonToken token = json.nextToken();
      switch (field) {
        case "dtype" -> {
          if (token != JsonToken.VALUE_STRING) {
            throw malformed(name, "must have a string as its dtype");
          }
          type = json.getText();
        }
        case "shape" -> shape = readNumbers(json, name, field, MAX_AXES);
        case "data_offsets" -> offsets = readNumbers(json, name, field, 2);
        default -> json.skipChildren();
      }
    }
    if (type == null || shape == null || offsets == null) {
      throw malformed(
          name, "has no " + (type == null ? "dtype" : shape == null ? "shape" : "data_offsets"));
    }
    if (offsets.length != 2 || offsets[0] > offsets[1]) {
      throw malformed(
          name,
          "has data_offsets %s, but they must be a start and an end that is not before it"
              .formatted(Arrays.toString(offsets)));
    }
    var entry = new Entry(name, type, geometryOf(name, shape), offsets[0], offsets[1]);
    checkLength(entry);
    return entry;
  }

  private long[] readNumbers(JsonParser json, String name, String field, int most)
      throws IOException {
    if (!json.isExpectedStartArrayToken()) {
      throw malformed(name, "must have an array as its " + field);
    }
    long[] numbers = new long[most];
    int count = 0;
    while (json.nextToken() != JsonToken.END_ARRAY) {
      if (!json.isExpectedNumberIntToken()
          || json.getNumberType() == JsonParser.NumberType.BIG_INTEGER
          || json.getLongValue() < 0) {
        throw malformed(
            name,
            "has %s in its %s, which must hold whole numbers from 0 to 2^63 - 1"
                .formatted(quote(json.getText()), field));
      }
      if (count == most) {
        throw malformed(name, "has more than %d numbers in its %s".formatted(most, field));
      }
      numbers[count++] = json.getLongValue();
    }
    return Arrays.copyOf(numbers, count);
  }

  private Geometry geometryOf(String name, long[] shape) throws IOException {
    try {
      return Geometry.contiguous(shape);
    } catch (IllegalArgumentException e) {
      throw malformed(
          name, "has shape %s, whose size overflows 64 bits".formatted(Arrays.toString(shape)));
    }
  }

  private void checkLength(Entry entry) throws IOException {
    int bits = entry.elementBits();
    if (bits == 0) {
      return;
    }
    // Eight elements at a time, because the count of bits could overflow where the bytes do not.
    long count = entry.geometry().count;
    long lastBits = count % Byte.SIZE * bits;
    long bytes = count / Byte.SIZE * bits + lastBits / Byte.SIZE;
    if (lastBits % Byte.SIZE != 0) {
      throw malformed(
          entry.name(),
          "is %s%s, which does not fill a whole number of bytes"
              .formatted(entry.type(), entry.geometry()));
    }
    if (bytes != entry.bytes()) {
      throw malformed(
          entry.name(),
          "is %s%s, which takes %d bytes, but its data_offsets span %d"
              .formatted(entry.type(), entry.geometry(), bytes, entry.bytes()));
    }
  }

  private void checkEntriesFill(long dataBytes) throws IOException {
    long end = 0;
    String previous = "";
    for (Entry entry : entries) {
      if (entry.start() > end) {
        throw malformed(
            entry.name(),
            "starts at byte %d of the data, which leaves a gap from byte %d"
                .formatted(entry.start(), end));
      }
      if (entry.start() < end) {
        throw malformed(
            entry.name(),
            "starts at byte %d of the data, so it overlaps %s, which ends at byte %d"
                .formatted(entry.start(), quote(previous), end));
      }
      end = entry.end();
      previous = entry.name();
    }
    if (end > dataBytes) {
      throw truncated("its tensors need %d bytes, but only %d follow".formatted(end, dataBytes));
    }
    if (end < dataBytes) {
      throw malformed("it has %d trailing bytes that no tensor holds".formatted(dataBytes - end));
    }
  }

  private IOException truncated(String problem) {
    return refusal("it is truncated: " + problem + ". Download or save it again.");
  }

  private IOException malformed(String tensor, String problem) {
    return malformed("tensor " + quote(tensor) + " " + problem);
  }

  private IOException malformed(String problem) {
    return refusal(problem + ". Download it again, or save it with a safetensors library.");
  }

  private IOException refusal(String explanation) {
    return new IOException(FileMessages.cannotRead(path, explanation));
  }
}
