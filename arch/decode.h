/* How an architecture's instructions are decoded. */
#pragma once

struct arch_code;
