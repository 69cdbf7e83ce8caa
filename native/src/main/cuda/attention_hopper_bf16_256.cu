#include "attention/hopper/family.cuh"

HOPPER_KERNEL(forward_hopper_bf16_256, Forward<bf16, 256, 128, 80, 2, false>)
