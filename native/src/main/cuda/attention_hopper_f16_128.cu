#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_f16_128, Forward<f16, 128, 128, 128, 2, true>)
HOPPER_KERNEL(backward_hopper_f16_128, Backward<f16, 128, 64, 2>)
