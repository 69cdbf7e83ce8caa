#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_f16_64, Forward<f16, 64, 192, 128, 2, true>)
HOPPER_KERNEL(backward_hopper_f16_64, Backward<f16, 64, 128, 2>)
