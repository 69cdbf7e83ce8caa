#include "attention/family.cuh"

ATTENTION_FAMILY(general, f16, 64)
