#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_128_t2, Forward<bf16, 128, 128, 128, 3, false>)
HOPPER_KERNEL(backward_hopper_bf16_128_t2, Backward<bf16, 128, 64, 2>)
