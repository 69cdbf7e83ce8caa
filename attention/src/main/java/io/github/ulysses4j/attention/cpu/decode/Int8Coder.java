package io.github.ulysses4j.attention.cpu.decode;

import static io.github.ulysses4j.attention.internal.Int8Rows.GROWTH;
import static io.github.ulysses4j.attention.internal.Int8Rows.LARGEST_CODE;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.attention.cpu.decode.Int8Levels.Profile;
import io.github.ulysses4j.attention.cpu.decode.PageSegments.Strided;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * Quantizes one head of one batch row to {@link Int8Rows}, or dequantizes it. attention_rows.cu
 * does the same on a GPU.
 */
public final class Int8Coder {
  private final long batchRow;
  private final int head;
  private final int earlier;
  private final long tokens;
  private final HeadRows plain;
  private final Strided codes;
  private final Int8Parameters parameters;
  private final float[] centers;
  private final float[] steps;
  private final byte[] bytes;

  public Int8Coder(Conversion conversion, long batchRow, int head) {
    this.batchRow = batchRow;
    this.head = head;
    earlier = conversion.earlier();
    tokens = conversion.plain().size(1);
    plain = new HeadRows(conversion.plain()).at(batchRow, head);
    codes = Strided.of(conversion.coded().codes());
    parameters = Int8Parameters.of(conversion.coded());
    centers = new float[plain.dim];
    steps = new float[plain.dim];
    bytes = new byte[plain.dim];
  }

  public void dequantize() {
    parameters.readGrids(centers, steps, batchRow, head, plain.dim);
    for (long token = 0; token < tokens; token++) {
      readUnscaled(earlier + token);
      float scale = parameters.scale(batchRow, earlier + token, head);
      for (int d = 0; d < plain.dim; d++) {
        plain.row[d] *= scale;
      }
      plain.write(token);
    }
  }

  /** Decodes a stored row into {@code plain.row}, without multiplying it by its scale. */
  private void readUnscaled(long token) {
    MemorySegment.copy(codes.memory(), JAVA_BYTE, offsetOf(token), bytes, 0, plain.dim);
    for (int d = 0; d < plain.dim; d++) {
      plain.row[d] = centers[d] + steps[d] * bytes[d];
    }
  }

  public void quantize() {
    if (earlier > 0) {
      parameters.readGrids(centers, steps, batchRow, head, plain.dim);
    }
    chooseScales();

    float[] lows = new float[plain.dim];
    float[] highs = new float[plain.dim];
    Arrays.fill(lows, Float.POSITIVE_INFINITY);
    Arrays.fill(highs, Float.NEGATIVE_INFINITY);
    for (long token = 0; token < tokens; token++) {
      float[] row = plain.read(token);
      float scale = parameters.scale(batchRow, earlier + token, head);
      if (scale > 0) {
        for (int d = 0; d < plain.dim; d++) {
          lows[d] = Math.min(lows[d], row[d] / scale);
          highs[d] = Math.max(highs[d], row[d] / scale);
        }
      }
    }

    for (int d = 0; d < plain.dim; d++) {
      float halfRange = LARGEST_CODE * steps[d];
      if (lows[d] < centers[d] - halfRange || highs[d] > centers[d] + halfRange) {
        growGrid(d, lows[d], highs[d]);
      }
    }
    parameters.writeGrids(centers, steps, batchRow, head);

    for (long token = 0; token < tokens; token++) {
      float[] row = plain.read(token);
      float scale = parameters.scale(batchRow, earlier + token, head);
      for (int d = 0; d < plain.dim; d++) {
        bytes[d] = codeOf(row[d] / scale, d);
      }
      MemorySegment.copy(bytes, 0, codes.memory(), JAVA_BYTE, offsetOf(earlier + token), plain.dim);
    }
  }

  private void chooseScales() {
    var rows = new Profile[Math.toIntExact(tokens)];
    Arrays.setAll(rows, token -> Profile.of(plain.read(token), plain.dim));
    var levels = new Int8Levels(this::storedProfile, earlier, rows, plain.dim);
    for (int token = 0; token < rows.length; token++) {
      parameters.setScale(batchRow, earlier + token, head, levels.scaleOf(token));
    }
  }

  /** A row whose scale is 0 or NaN has arbitrary codes, so it counts as a row of zeros. */
  private Profile storedProfile(int token) {
    if (!(parameters.scale(batchRow, token, head) > 0)) {
      return new Profile(0, Float.NaN);
    }
    readUnscaled(token);
    return Profile.of(plain.row, plain.dim);
  }

  /** Widens a channel's grid to span this range and the earlier rows, which it requantizes. */
  private void growGrid(int d, float newLow, float newHigh) {
    float center = centers[d];
    float step = steps[d];
    int least = Integer.MAX_VALUE;
    int greatest = Integer.MIN_VALUE;
    for (int token = 0; token < earlier; token++) {
      if (parameters.scale(batchRow, token, head) > 0) {
        int code = codes.memory().get(JAVA_BYTE, offsetOf(token) + d);
        least = Math.min(least, code);
        greatest = Math.max(greatest, code);
      }
    }
    float low = least > greatest ? newLow : Math.min(newLow, center + step * (float) least);
    float high = least > greatest ? newHigh : Math.max(newHigh, center + step * (float) greatest);
    centers[d] = (low + high) / 2;
    steps[d] = Math.max((high - low) / (2 * LARGEST_CODE), GROWTH * step);
    for (int token = 0; token < earlier; token++) {
      long offset = offsetOf(token) + d;
      float value = center + step * codes.memory().get(JAVA_BYTE, offset);
      codes.memory().set(JAVA_BYTE, offset, codeOf(value, d));
    }
  }

  /** If the step is 0, or the row's scale is 0 or NaN, the code is arbitrary and has no effect. */
  private byte codeOf(float value, int d) {
    int code = (int) Math.rint((value - centers[d]) / steps[d]);
    return (byte) Math.max(-LARGEST_CODE, Math.min(LARGEST_CODE, code));
  }

  private long offsetOf(long token) {
    return codes.indexOf(batchRow, token, head);
  }
}
