/* What a program's .eh_frame says, which even a stripped one keeps. */
#pragma once

#include "symbols/elf/image.h"

/* How the frame at one instruction is laid out. */
struct frame_layout {
	bool from_frame_pointer;     /* else from the stack pointer */
	int64_t size;		     /* from that register to the caller's stack pointer */
	int64_t saved_frame_pointer; /* from there; 0 if the register is unchanged */
	int64_t return_address;	     /* likewise; 0 if it is in the link register */
};

/* False for the outermost frame, and for one that is not that simple, such as a signal's. */
bool frame_layout_at(struct image *image, struct site site, struct frame_layout *layout);
/* Where the stack frame is at @site: its canonical frame address is that register plus @offset. */
bool frame_address_at(struct image *image, struct site site, int *dwarf_register, int64_t *offset);
/* The start of the function that holds @site, also of one that has no symbol. */
bool function_start(struct image *image, struct site site, struct site *start);

enum frame_state {
	FRAME_UNKNOWN,
	FRAME_EMPTY, /* the return address is where the call left it, as at an entry or a tail call
		      */
	FRAME_OPEN,
};

/* By the unwind data of any image. */
enum frame_state frame_state_at(struct image *image, struct site site);
/* By the kernel's ORC tables alone. */
enum frame_state orc_frame_state_at(struct image *image, struct site site);
