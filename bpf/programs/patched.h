/* For the programs that are templates: see PATCH_SCOPE. */
#pragma once

/* A load of the constant that the compiler cannot see through. */
#define patched(constant)                                               \
	({                                                              \
		__u64 value_;                                           \
		asm volatile("%0 = %1" : "=r"(value_) : "i"(constant)); \
		value_;                                                 \
	})
