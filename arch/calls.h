/* How calls pass values. */
#pragma once

#include <stdint.h>

#include "util/array.h"

struct arch_calls;
