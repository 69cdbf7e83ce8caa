#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_128, Forward<bf16, 128, 128, 80, 3, true>)
HOPPER_KERNEL(backward_hopper_bf16_128, Backward<bf16, 128, 64, 2>)
