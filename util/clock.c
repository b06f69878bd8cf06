#include "util/clock.h"

int64_t clock_offset_ns;
