package io.github.ulysses4j.memory;

class CpuDeviceTest extends DeviceContract {
  @Override
  protected Device openDevice() {
    return Device.openCpu();
  }
}
