package io.github.ulysses4j.memory;

import io.github.ulysses4j.bindings.cuda.PointerInfo;
import io.github.ulysses4j.memory.layout.Geometry;
import java.util.Optional;

/**
 * Wraps a caller's device pointer as a tensor. It first checks the pointer with the driver, because
 * an illegal access leaves the CUDA context unusable.
 */
final class DevicePointers {
  private DevicePointers() {}

  static Tensor wrap(CudaDevice device, long address, DType dtype, Geometry geometry) {
    long bytes = geometry.spanBytes(dtype);
    if (address % dtype.byteSize() != 0) {
      throw new IllegalArgumentException(
          "Address 0x%x is not aligned for %s. A GPU needs a multiple of %d."
              .formatted(address, dtype, dtype.byteSize()));
    }
    if (bytes > 0) {
      geometry.checkFits(
          dtype, "allocation from that address", mappedBytes(device, address, bytes));
    }
    var region = new CudaRegion(device.resources, CudaRegion.Kind.BORROWED, address);
    return new Tensor(new Storage(device, region, () -> {}), dtype, geometry);
  }

  /**
   * Returns how many bytes are mapped from the address on, stopping once there are enough. It
   * follows adjacent allocations, because a growable buffer consists of several mappings.
   */
  private static long mappedBytes(CudaDevice device, long address, long wanted) {
    long end = address;
    while (end - address < wanted) {
      Optional<PointerInfo> next = device.context().pointerInfo(end).filter(i -> isOn(device, i));
      if (next.isEmpty() || !next.get().contains(end, 1)) {
        break;
      }
      end = next.get().start() + next.get().byteSize();
    }
    if (end == address) {
      throw new IllegalArgumentException(
          "Address 0x%x is not in the memory of %s. Check the GPU and the context, and use Tensor.wrap for host memory."
              .formatted(address, device));
    }
    return end - address;
  }

  private static boolean isOn(CudaDevice device, PointerInfo info) {
    return info.kind() == PointerInfo.Kind.MANAGED
        || (info.kind() == PointerInfo.Kind.DEVICE
            && info.deviceOrdinal() == device.gpu().ordinal()
            && (info.context().address() == 0 // pool memory belongs to no one context
                || info.context().address() == device.context().handle().address()));
  }
}
