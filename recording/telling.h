/* Which frame of a sleeping task's stack says what it waits for. */
#pragma once

#include "recording/recording.h"

/* The first that is not just a way to wait, else the first; its fields are unknown for NULL. */
const struct rec_frame *rec_stack_telling_frame(const struct rec_stack *stack);
