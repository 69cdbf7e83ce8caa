#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_64_t2, Forward<bf16, 64, 192, 128, 4, false>)
HOPPER_KERNEL(backward_hopper_bf16_64_t2, Backward<bf16, 64, 128, 2>)
