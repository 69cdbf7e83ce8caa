#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_f16_256, Forward<f16, 256, 128, 80, 2, false>)
