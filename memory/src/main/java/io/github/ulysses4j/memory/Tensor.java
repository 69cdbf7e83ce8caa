package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.cpu.ElementAccess;
import io.github.ulysses4j.memory.layout.Geometry;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * A shape, strides and an element type over borrowed memory. Sizes, strides and indices are {@code
 * long}, and count elements. Views share the memory of the tensor that they came from.
 *
 * <p>A {@link TensorArena} or the caller owns the memory; once the owner closes it, operations on
 * the tensor and its views throw {@link IllegalStateException}. Any thread may use a tensor, but
 * the caller must synchronize a write with other accesses.
 *
 * <p>Operations on a GPU's tensors are queued, as {@link CudaDevice} describes. Java cannot touch
 * GPU memory, so {@link #get}, {@link #set} and {@link #segment} throw. Copy to or from a host
 * tensor instead.
 */
public final class Tensor {
  /** Never started. It only detects confined segments, which no other thread may access. */
  private static final Thread OTHER_THREAD = Thread.ofVirtual().unstarted(() -> {});

  private final Device device;
  private final Storage storage;
  private final DType dtype;
  private final Geometry geometry;
  private final boolean readOnly;

  Tensor(Storage storage, DType dtype, Geometry geometry) {
    this(storage.device(), storage, dtype, geometry, false);
  }

  private Tensor(Device device, Storage storage, DType dtype, Geometry geometry, boolean readOnly) {
    this.device = device;
    this.storage = storage;
    this.dtype = dtype;
    this.geometry = geometry;
    this.readOnly = readOnly;
  }

  /**
   * Returns a contiguous tensor over the caller's host memory, without a copy. The segment may be
   * native, mapped or over an array, and need not be aligned. Worker threads read it, so it cannot
   * come from a confined arena. Elements are little-endian, which a {@code ByteBuffer}'s are not by
   * default.
   */
  public static Tensor wrap(MemorySegment memory, DType dtype, long... shape) {
    return wrap(memory, dtype, Geometry.contiguous(shape));
  }

  /** As {@link #wrap(MemorySegment, DType, long...)}, with a stride for each axis, in elements. */
  public static Tensor wrap(MemorySegment memory, DType dtype, long[] shape, long[] strides) {
    return wrap(memory, dtype, Geometry.strided(shape, strides));
  }

  /** Returns a contiguous f32 tensor over the array, without a copy. */
  public static Tensor wrap(float[] values, long... shape) {
    Geometry geometry = Geometry.contiguous(shape);
    if (geometry.count != values.length) {
      throw new IllegalArgumentException(
          "Shape %s has %d elements, but the array has %d. They must be equal."
              .formatted(geometry, geometry.count, values.length));
    }
    return wrap(MemorySegment.ofArray(values), DType.F32, geometry);
  }

  static Tensor withoutMemory(DType dtype, long[] shape) {
    var nothing = new Storage(Device.cpu(), new MemoryRegion.Placeholder(), () -> {});
    return new Tensor(nothing, dtype, Geometry.unbounded(shape));
  }

  private static Tensor wrap(MemorySegment memory, DType dtype, Geometry geometry) {
    geometry.checkFits(dtype, "segment", memory.byteSize());
    if (!memory.isAccessibleBy(OTHER_THREAD)) {
      throw new IllegalArgumentException(
          "The segment is confined to one thread, but worker threads must reach it."
              + " Allocate it from Arena.ofShared() or Arena.ofAuto().");
    }
    return new Tensor(new Storage(Device.cpu(), memory, () -> {}), dtype, geometry);
  }

  /** Returns the device that runs this tensor's operations. */
  public Device device() {
    return device;
  }

  /** Returns the type of the elements. */
  public DType dtype() {
    return dtype;
  }

  /** Returns the number of axes. */
  public int axes() {
    return geometry.shape.length;
  }

  /** Returns the size of each axis, in a new array. */
  public long[] shape() {
    return geometry.shape.clone();
  }

  /** Returns the size of one axis. */
  public long size(int axis) {
    return geometry.shape[geometry.checkAxis(axis)];
  }

  /** Returns the distance between neighbours on one axis, in elements. */
  public long stride(int axis) {
    return geometry.strides[geometry.checkAxis(axis)];
  }

  /** Returns the product of the sizes. */
  public long elementCount() {
    return geometry.count;
  }

  /** Returns the bytes that the elements take, without any gaps between them. */
  public long byteSize() {
    return Geometry.saturatedProduct(geometry.count, dtype.byteSize());
  }

  /** Returns whether the elements are in row-major order with no gaps. */
  public boolean isContiguous() {
    return geometry.isContiguous();
  }

  /** Returns whether the memory's owner has not yet closed it. */
  public boolean isOpen() {
    return storage.isOpen();
  }

  /** Returns false if the memory is read-only, or if several elements share one address. */
  public boolean isWritable() {
    return !readOnly && !storage.region().isReadOnly() && !geometry.repeatsElements();
  }

  /** Returns a view of {@code length} indices of one axis, from {@code start}. */
  public Tensor slice(int axis, long start, long length) {
    return view(geometry.slice(axis, start, length));
  }

  /** Returns a view of one index of an axis, without that axis. */
  public Tensor select(int axis, long index) {
    return view(geometry.select(axis, index));
  }

  /** Returns a view with a new axis of size 1 at this position. */
  public Tensor unsqueeze(int axis) {
    return view(geometry.unsqueeze(axis));
  }

  /**
   * Returns a view in which axes of size 1 are repeated to these sizes, with a stride of 0. It is
   * not {@link #isWritable} if any element is repeated.
   */
  public Tensor expand(long... shape) {
    return view(geometry.expand(shape));
  }

  /** Returns a view with two axes swapped. */
  public Tensor transpose(int axis, int otherAxis) {
    return view(geometry.transpose(axis, otherAxis));
  }

  /** Returns a view of a contiguous tensor in another shape, with the same number of elements. */
  public Tensor reshape(long... shape) {
    Geometry target = isPlaceholder() ? Geometry.unbounded(shape) : Geometry.contiguous(shape);
    return view(geometry.reshape(target));
  }

  /**
   * Returns a view whose operations run on another device that reaches the same memory, such as a
   * CPU device on the caller's executor or a GPU's {@link Device#communication}. Nothing is copied,
   * and the owner stays the same.
   */
  public Tensor on(Device other) {
    if (!Objects.requireNonNull(other, "device").reaches(storage.region())) {
      throw new IllegalArgumentException(
          "Tensor %s is on %s, which %s cannot work on. Copy it there first."
              .formatted(this, device, other));
    }
    return new Tensor(other, storage, dtype, geometry, readOnly);
  }

  Tensor reinterpreted(DType other) {
    long first = firstByte() / other.byteSize();
    long count = byteSize() / other.byteSize();
    Geometry viewed = Geometry.contiguous(new long[] {first + count}).slice(0, first, count);
    return new Tensor(device, storage, other, viewed, readOnly);
  }

  Tensor repeated(long times) {
    return view(geometry.repeated(times));
  }

  private Tensor view(Geometry viewed) {
    return new Tensor(device, storage, dtype, viewed, readOnly);
  }

  /**
   * Copies a tensor of the same shape into this one, and returns this. Floating-point targets round
   * to nearest even; integer targets truncate and saturate.
   *
   * @throws IllegalArgumentException if the two share memory, unless they are exactly the same view
   */
  public Tensor copyFrom(Tensor source) {
    checkTargetOf(source, "copy");
    try (var _ = retain();
        var _ = source.retain()) {
      if (!Overlaps.areSame(this, source)) {
        checkApart(source, "copy");
        deviceFor(source).copy(List.of(new ViewPair(this, source)));
      }
    }
    return this;
  }

  /**
   * Adds a tensor of the same shape to this one, and returns this. Either both are floating-point,
   * and each sum is formed in f32 or wider, or both are integers, and sums saturate.
   *
   * @throws IllegalArgumentException if the two share memory, unless they are exactly the same view
   */
  public Tensor add(Tensor other) {
    checkTargetOf(other, "add");
    if (dtype.isFloatingPoint() != other.dtype.isFloatingPoint()) {
      throw new IllegalArgumentException(
          "Cannot add %s to %s: only one is floating-point. Convert with copyFrom first."
              .formatted(other, this));
    }
    try (var _ = retain();
        var _ = other.retain()) {
      if (!Overlaps.areSame(this, other)) {
        checkApart(other, "add");
      }
      deviceFor(other).add(new ViewPair(this, other));
    }
    return this;
  }

  /** Sets every element to the value, and returns this. */
  public Tensor fill(double value) {
    MemorySegment element = MemorySegment.ofArray(new long[1]);
    ElementAccess.setDouble(element, dtype, 0, value);
    return copyFrom(wrap(element, dtype, geometry.shape, new long[axes()]));
  }

  /** Returns one element. For many, use {@link #toFloatArray} or {@link #segment}. */
  public double get(long... index) {
    checkOpen();
    return ElementAccess.getDouble(hostMemory(), dtype, geometry.offsetOf(index));
  }

  /** Sets the element at this index to the value. */
  public void set(long[] index, double value) {
    checkOpen();
    checkWritable();
    ElementAccess.setDouble(hostMemory(), dtype, geometry.offsetOf(index), value);
  }

  /** Returns the elements in row-major order, converted to f32, in a new array. */
  public float[] toFloatArray() {
    if (geometry.count > Integer.MAX_VALUE - 8) {
      throw new IllegalStateException(
          "%s has more elements than an array can hold. Convert it a slice at a time."
              .formatted(this));
    }
    float[] values = new float[(int) geometry.count];
    wrap(values, geometry.shape).copyFrom(this);
    return values;
  }

  /**
   * Returns the memory from the first element to the end of the last. Use it only while the tensor
   * is open. After that it may show another tensor's data or throw, but it never crashes the JVM.
   */
  public MemorySegment segment() {
    checkOpen();
    storage.markExposed();
    return readOnly ? span().asReadOnly() : span();
  }

  /**
   * Keeps the memory from returning to the pool until the lease is closed, for work that may
   * outlive the tensor's arena. A lease has no effect on wrapped memory, which the caller can still
   * free.
   */
  public Lease retain() {
    if (!storage.isOpen() || !storage.tryRetain()) {
      throw closed();
    }
    storage.markAccessed();
    return new Lease(this);
  }

  Tensor asReadOnly() {
    return new Tensor(device, storage, dtype, geometry, true);
  }

  boolean isPlaceholder() {
    return storage.region() instanceof MemoryRegion.Placeholder;
  }

  Storage storage() {
    return storage;
  }

  /** As {@link #segment}, but does not mark the memory as exposed. The caller holds a lease. */
  MemorySegment span() {
    return hostMemory().asSlice(firstByte(), spanBytes());
  }

  long spanBytes() {
    return geometry.spanBytes(dtype);
  }

  /** Returns where a GPU finds the first element. Only for device and pinned memory. */
  long address() {
    return ((CudaRegion) storage.region()).address() + firstByte();
  }

  long firstByte() {
    return geometry.count == 0 ? 0 : geometry.offset * dtype.byteSize();
  }

  private MemorySegment hostMemory() {
    if (!storage.region().isOnHost()) {
      throw new UnsupportedOperationException(
          ("Tensor %s is in the memory of %s, which Java cannot touch."
                  + " Use toFloatArray, or copy to or from a host tensor.")
              .formatted(this, device));
    }
    return storage.region().segment();
  }

  /**
   * Chooses the device for an operation from the source into this tensor. If either is on a GPU, a
   * GPU runs it. If this tensor is on the default CPU device, as wrapped memory is, the source's
   * device runs it.
   */
  Device deviceFor(Tensor source) {
    boolean fromGpu = source.device instanceof CudaDevice && !(device instanceof CudaDevice);
    return fromGpu || device == Device.cpu() ? source.device : device;
  }

  void checkOpen() {
    if (!storage.isOpen()) {
      throw closed();
    }
    storage.markAccessed();
  }

  private IllegalStateException closed() {
    return new IllegalStateException(
        "Tensor %s is closed. Keep its arena open while it or its views are in use."
            .formatted(this));
  }

  void checkWritable() {
    if (!isWritable()) {
      throw new IllegalArgumentException(
          ("Tensor %s is read-only, or has elements that share a place, as with a stride of 0."
                  + " So it cannot be written. Write to a copy.")
              .formatted(this));
    }
  }

  void checkTargetOf(Tensor source, String verb) {
    checkWritable();
    if (!Arrays.equals(geometry.shape, source.geometry.shape)) {
      throw new IllegalArgumentException(
          "Cannot %s %s into %s: the shapes must be equal. Slice or reshape one of them."
              .formatted(verb, source, this));
    }
  }

  private void checkApart(Tensor source, String verb) {
    if (Overlaps.between(this, source)) {
      throw new IllegalArgumentException(
          ("Cannot %s %s into %s: they overlap, so some elements would be overwritten before they"
                  + " are read. Copy the source to another tensor first.")
              .formatted(verb, source, this));
    }
  }

  /** Returns the type and shape, such as {@code bf16[1, 4096, 8, 64]}. */
  @Override
  public String toString() {
    return dtype.toString() + geometry;
  }

  /** A hold on a tensor's memory. Whoever takes it closes it. Any thread may use it. */
  public static final class Lease implements AutoCloseable {
    private final Storage held;
    private final Tensor tensor;
    private boolean closed;

    private Lease(Tensor of) {
      Storage owner = of.storage;
      held = new Storage(owner.device(), owner.region(), owner::release);
      tensor = new Tensor(of.device, held, of.dtype, of.geometry, of.readOnly);
    }

    /** Returns the same elements as a tensor that is open until this lease is closed. */
    public Tensor tensor() {
      return tensor;
    }

    /** Ends the hold. Closing twice is harmless. */
    @Override
    public synchronized void close() {
      if (!closed) {
        closed = true;
        held.close();
      }
    }
  }
}
