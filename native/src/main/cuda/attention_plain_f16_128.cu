#include "attention/family.cuh"

ATTENTION_FAMILY(plain, f16, 128)
