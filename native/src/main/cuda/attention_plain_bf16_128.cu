#include "attention/family.cuh"

ATTENTION_FAMILY(plain, bf16, 128)
