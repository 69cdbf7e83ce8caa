#include "attention/family.cuh"

ATTENTION_FAMILY(general, bf16, 256)
