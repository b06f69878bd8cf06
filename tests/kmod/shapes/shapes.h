/* Functions of every shape that a compiler gives, called a known number of times. */
#pragma once

#include <linux/compiler.h>
#include <linux/types.h>

#ifdef __clang__
#define OPAQUE noinline __used
#else
#define OPAQUE noinline __attribute__((noipa))
#endif

extern volatile long shapes_sink;

void call_twins_in_a(int times);
void call_twins_in_b(int times);
void call_with_values(const char __user *text);
void call_copies(void);
