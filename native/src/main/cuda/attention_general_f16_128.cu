#include "attention/family.cuh"

ATTENTION_FAMILY(general, f16, 128)
