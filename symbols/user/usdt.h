/* USDT markers, as <sys/sdt.h> notes them in a program. */
#pragma once

#include "symbols/elf/image.h"

/* The strings point into the notes. */
struct marker {
	const char *provider, *name;
	const char *arguments; /* "SIZE@OPERAND ...", in the assembler's syntax */
	struct link_address address;
	struct link_address semaphore; /* 0 if it has none */
};

struct marker_list {
	ARRAY_OF(struct marker);
};

struct marker_operands {
	ARRAY_OF(struct marker_operand);
};

void markers_of_image(struct image *image, struct marker_list *markers);
/* Reads one note's content. @base is where .stapsdt.base now is, or 0: a prelinked file has moved
 * since it was noted. */
void marker_parse_note(const char *at, size_t size, struct link_address base,
		       struct marker_list *markers);
void marker_operands_parse(const struct arch *arch, const char *arguments,
			   struct marker_operands *operands);
void marker_operands_free(struct marker_operands *operands);
