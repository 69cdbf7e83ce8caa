package io.github.ulysses4j.transformer.kernels;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;

/** The kernels as loops over {@link RowBlock}s, on the device's workers. */
record CpuKernels(Device device) implements Kernels {

  @Override
  public void embed(Tensor x, Tensor table, int[] ids) {
    for (int token = 0; token < ids.length; token++) {
      x.select(0, token).copyFrom(table.select(0, ids[token]));
    }
  }

  @Override
  public void embedBackward(Tensor dtable, Tensor dx, int[] ids, int frozen) {
    for (int token = 0; token < ids.length; token++) {
      if (ids[token] != frozen) {
        dtable.select(0, ids[token]).add(dx.select(0, token));
      }
    }
  }

  @Override
  public void rmsNorm(Tensor y, Tensor x, Tensor weight, float eps) {
    float[] w = weight.toFloatArray();
    RowBlock.forEach(
        device,
        x,
        1,
        block -> {
          float[] values = block.read(0, x);
          for (int at = 0; at < block.rows() * x.size(1); at += w.length) {
            float inverse = inverseRms(values, at, w.length, eps);
            for (int i = 0; i < w.length; i++) {
              values[at + i] = values[at + i] * inverse * w[i];
            }
          }
          block.write(y, values);
        });
  }

  @Override
  public void rmsNormBackward(Tensor dy, Tensor terms, Tensor x, Tensor weight, float eps) {
    float[] w = weight.toFloatArray();
    RowBlock.forEach(
        device,
        x,
        3,
        block -> {
          float[] units = block.read(0, x);
          float[] d = block.read(1, dy);
          float[] products = block.array(2);
          for (int at = 0; at < block.rows() * x.size(1); at += w.length) {
            float inverse = inverseRms(units, at, w.length, eps);
            for (int i = 0; i < w.length; i++) {
              units[at + i] *= inverse;
              products[at + i] = d[at + i] * units[at + i];
              d[at + i] *= w[i];
            }
            float mean = (float) (ArrayMath.dot(d, units, at, w.length) / w.length);
            for (int i = at; i < at + w.length; i++) {
              d[i] = (d[i] - units[i] * mean) * inverse;
            }
          }
          block.write(terms, products);
          block.write(dy, d);
        });
  }

  private static float inverseRms(float[] x, int at, int width, float eps) {
    return (float) (1 / Math.sqrt(ArrayMath.dot(x, x, at, width) / width + eps));
  }

  @Override
  public void rotate(
      Tensor x, Tensor positions, Tensor ropeFrequencies, float scale, boolean backward) {
    long[] steps = ropeFrequencies.segment().toArray(JAVA_LONG);
    int half = steps.length;
    int width = (int) x.size(1);
    RowBlock.forEach(
        device,
        x,
        3,
        block -> {
          float[] values = block.read(0, x);
          float[] cos = block.array(1);
          float[] sin = block.array(2);
          for (int row = 0; row < block.rows(); row++) {
            long position = block.intAt(positions, row);
            for (int i = 0; i < half; i++) {
              double angle = (double) (steps[i] * position) * (0x1p-63 * Math.PI);
              cos[i] = (float) Math.cos(angle) * scale;
              sin[i] = (float) Math.sin(angle) * (backward ? -scale : scale);
            }
            for (int head = row * width; head < (row + 1) * width; head += 2 * half) {
              for (int i = 0; i < half; i++) {
                float a = values[head + i];
                float b = values[head + half + i];
                values[head + i] = a * cos[i] - b * sin[i];
                values[head + half + i] = b * cos[i] + a * sin[i];
              }
            }
          }
          block.write(x, values);
        });
  }

  @Override
  public void swiglu(Tensor y, Tensor gateUp) {
    long width = y.size(1);
    RowBlock.forEach(
        device,
        y,
        3,
        block -> {
          int count = (int) (block.rows() * width);
          float[] gate = block.read(0, gateUp.slice(1, 0, width));
          float[] s = sigmoid(block.array(1), block.array(2), gate, count);
          float[] up = block.read(2, gateUp.slice(1, width, width));
          for (int i = 0; i < count; i++) {
            up[i] *= gate[i] * s[i];
          }
          block.write(y, up);
        });
  }

  @Override
  public void swigluBackward(Tensor gateUp, Tensor dy) {
    long width = dy.size(1);
    Tensor gates = gateUp.slice(1, 0, width);
    Tensor ups = gateUp.slice(1, width, width);
    RowBlock.forEach(
        device,
        dy,
        4,
        block -> {
          int count = (int) (block.rows() * width);
          float[] silu = block.read(0, gates);
          float[] slope = sigmoid(block.array(1), block.array(2), silu, count);
          float[] up = block.read(2, ups);
          float[] d = block.read(3, dy);
          for (int i = 0; i < count; i++) {
            silu[i] *= slope[i];
            slope[i] += silu[i] * (1 - slope[i]);
          }
          for (int i = 0; i < count; i++) {
            slope[i] *= d[i] * up[i];
          }
          for (int i = 0; i < count; i++) {
            d[i] *= silu[i];
            up[i] *= silu[i];
          }
          block.write(gates, slope);
          block.write(ups, d);
          block.write(dy, up);
        });
  }

  private static float[] sigmoid(float[] s, float[] scratch, float[] x, int count) {
    ArrayMath.exp(s, scratch, x, -1, 0, count);
    for (int i = 0; i < count; i++) {
      s[i] = 1 / (1 + s[i]);
    }
    return s;
  }

  @Override
  public void crossEntropy(Tensor losses, Tensor dlogits, Tensor logits, Tensor targets) {
    int width = (int) logits.size(1);
    RowBlock.forEach(
        device,
        logits,
        4,
        block -> {
          float[] all = block.read(0, logits);
          float[] row = block.array(1);
          float[] ofRows = block.array(2);
          for (int i = 0; i < block.rows(); i++) {
            System.arraycopy(all, i * width, row, 0, width);
            ofRows[i] = crossEntropy(row, block.array(3), width, block.intAt(targets, i));
            System.arraycopy(row, 0, all, i * width, width);
          }
          block.write(dlogits, all);
          block.write(losses, ofRows);
        });
  }

  /** Turns one token's logits into their gradient, and returns its loss. */
  private static float crossEntropy(float[] row, float[] scratch, int width, int target) {
    if (target < 0) {
      Arrays.fill(row, 0, width, 0);
      return 0;
    }
    float top = ArrayMath.max(row, width);
    float shifted = row[target] - top;
    ArrayMath.exp(row, scratch, row, 1, top, width);
    double sum = ArrayMath.sum(row, width);
    float inverse = (float) (1 / sum);
    for (int i = 0; i < width; i++) {
      row[i] *= inverse;
    }
    row[target] -= 1;
    return (float) (Math.log(sum) - shifted);
  }

  @Override
  public double sumOfSquares(List<Tensor> vectors) {
    double sum = 0;
    for (Tensor vector : vectors) {
      double[] ofBlocks = new double[RowBlock.countOf(vector)];
      RowBlock.forEach(
          device,
          vector,
          1,
          block -> {
            float[] values = block.read(0, vector);
            ofBlocks[block.index()] = ArrayMath.dot(values, values, 0, block.rows());
          });
      sum += Arrays.stream(ofBlocks).sum();
    }
    return sum;
  }

  @Override
  public void adamW(Tensor weights, Tensor means, Tensor squares, Tensor gradients, Update update) {
    RowBlock.forEach(
        device,
        weights,
        4,
        block -> {
          float[] w = block.read(0, weights);
          float[] m = block.read(1, means);
          float[] v = block.read(2, squares);
          adamW(w, m, v, block.read(3, gradients), block.rows(), update);
          block.write(weights, w);
          block.write(means, m);
          block.write(squares, v);
        });
  }

  private static void adamW(float[] w, float[] m, float[] v, float[] g, int count, Update update) {
    float scale = update.gradientScale();
    float rate1 = update.rate1();
    float rate2 = update.rate2();
    for (int i = 0; i < count; i++) {
      float gradient = g[i] * scale;
      m[i] += rate1 * (gradient - m[i]);
      v[i] += rate2 * (gradient * gradient - v[i]);
    }
    float keep = update.keep();
    float stepSize = update.stepSize();
    float correction = update.rootCorrection();
    float eps = update.eps();
    for (int i = 0; i < count; i++) {
      w[i] = w[i] * keep - stepSize * m[i] / ((float) Math.sqrt(v[i]) / correction + eps);
    }
  }
}
