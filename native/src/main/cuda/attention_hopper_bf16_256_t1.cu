#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_256_t1, Forward<bf16, 256, 128, 64, 2, false>)
