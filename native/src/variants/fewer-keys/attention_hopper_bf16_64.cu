#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_64, Forward<bf16, 64, 192, 64, 4, true>)
HOPPER_KERNEL(backward_hopper_bf16_64, Backward<bf16, 64, 128, 2>)
