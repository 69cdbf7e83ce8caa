#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_64_t1, Forward<bf16, 64, 128, 192, 3, true>)
HOPPER_KERNEL(backward_hopper_bf16_64_t1, Backward<bf16, 64, 64, 4>)
