/* A frame's layout where there is no unwind data, as in musl: by what its function has yet to pop.
 */
#pragma once

#include "symbols/code/unwind.h"

/* For the instruction at @next. False unless a way from there to a return can be followed. */
bool frame_layout_by_code(struct image *image, struct site next, struct frame_layout *layout);
