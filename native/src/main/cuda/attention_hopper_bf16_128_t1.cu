#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_128_t1, Forward<bf16, 128, 128, 176, 2, true>)
HOPPER_KERNEL(backward_hopper_bf16_128_t1, Backward<bf16, 128, 64, 3>)
