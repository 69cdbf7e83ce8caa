package io.github.ulysses4j.collectives.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.Optional;

/**
 * A description of a group-wide call, which a process sends to one peer before the call's payload.
 * It has a fixed size, so that the exchange of fingerprints succeeds however the calls differ.
 *
 * @param call the call, as text
 * @param views the types and shapes of the views that this peer is sent, as text
 * @param balance the sum of the hashes of all that the rank sends, minus those of all that it
 *     receives. A group's balances add up to 0 if every send has its receive, so that even an
 *     uninvolved rank notices a mismatch
 */
public record Fingerprint(String call, String views, long balance) {
  public static final int BYTES = 1024;

  private static final int CALL_BYTES = 840;
  private static final int VIEWS_BYTES = 160;
  private static final int HASH_SUFFIX_BYTES = 24;

  public static String callText(String call) {
    return shortened(call, CALL_BYTES);
  }

  static String viewsText(String views) {
    return shortened(views, VIEWS_BYTES);
  }

  /** FNV-1a with a final mixing step, so that sums of hashes of similar texts do not cancel. */
  public static long hash(String text) {
    long hash = 0xcbf29ce484222325L;
    for (int i = 0; i < text.length(); i++) {
      hash = (hash ^ text.charAt(i)) * 0x100000001b3L;
    }
    hash = (hash ^ (hash >>> 32)) * 0x9e3779b97f4a7c15L;
    return hash ^ (hash >>> 29);
  }

  public void writeTo(ByteBuffer buffer) {
    buffer.putLong(checksum()).putLong(balance);
    for (String text : new String[] {call, views}) {
      byte[] bytes = text.getBytes(UTF_8);
      buffer.putInt(bytes.length).put(bytes);
    }
  }

  /** Returns nothing if the bytes are not a fingerprint, as when none arrived. */
  public static Optional<Fingerprint> readFrom(ByteBuffer buffer) {
    long checksum = buffer.getLong();
    long balance = buffer.getLong();
    String call = readText(buffer, CALL_BYTES);
    String views = readText(buffer, VIEWS_BYTES);
    return Optional.of(new Fingerprint(call, views, balance))
        .filter(read -> read.checksum() == checksum);
  }

  private long checksum() {
    return hash(call) + 31 * hash(views) + balance;
  }

  private static String readText(ByteBuffer buffer, int mostBytes) {
    byte[] bytes = new byte[Math.clamp(buffer.getInt(), 0, mostBytes)];
    buffer.get(bytes);
    return new String(bytes, UTF_8);
  }

  /** A text that is too long or not valid Unicode ends in its hash, so that it stays distinct. */
  private static String shortened(String text, int mostBytes) {
    byte[] bytes = text.getBytes(UTF_8);
    if (bytes.length <= mostBytes && new String(bytes, UTF_8).equals(text)) {
      return text;
    }
    int kept = Math.min(bytes.length, mostBytes - HASH_SUFFIX_BYTES);
    return "%s... #%016x".formatted(new String(bytes, 0, kept, UTF_8), hash(text));
  }
}
