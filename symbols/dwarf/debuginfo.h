/* An image's DWARF: from a site to its unit, its scopes and its source lines. Not thread-safe. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf/image.h"

#define die_for_each_child(child, parent)                                                      \
	for (Dwarf_Die child, *more_##child = dwarf_child(parent, &(child)) ? NULL : &(child); \
	     more_##child; more_##child = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))

/* DIEs nested deeper than this are not visited. */
#define DIE_DEPTH_LIMIT 256

struct die_list {
	ARRAY_OF(Dwarf_Die);
};

struct path_list {
	ARRAY_OF(const char *);
};

/* One level of the inlining at a site. The strings live as long as the image. */
struct source_frame {
	const char *function; /* may be NULL */
	const char *file;     /* relative to the source tree where possible; may be NULL */
	int line;
};

struct source_frames {
	ARRAY_OF(struct source_frame);
};

/* A row of a line table. */
struct line_row {
	uint64_t address, end; /* equal if another row at the address follows */
	const char *file;      /* tidied, so that equal paths are the same pointer; may be NULL */
	int line;	       /* 0 for code of no line */
	uint32_t column;
	uint32_t view; /* how many rows at this address come before it */
	bool is_stmt;
};

struct line_rows {
	ARRAY_OF(struct line_row);
};

/* Addresses in it are link addresses: convert with site_link() and image_site_at(). */
/* From the image's own file or its debug file, and kept with it. NULL if there is none. */
struct debuginfo *image_debuginfo(struct image *image);
Dwarf *debuginfo_dwarf(struct debuginfo *info);
struct image *debuginfo_image(struct debuginfo *info);
/* The file that holds the DWARF. */
struct elf_file *debuginfo_file(struct debuginfo *info);
/* Adds every unit with code; for split DWARF, the unit in the .dwo file. */
void debuginfo_units(struct debuginfo *info, struct die_list *units);
/* Adds @unit, or its split half, if it can have code. */
void debuginfo_add_unit(struct debuginfo *info, Dwarf_Die unit, struct die_list *units);
/* For a skeleton: why its .dwo cannot be read. NULL for any other unit. */
const char *debuginfo_why_missing(struct debuginfo *info, Dwarf_Die *unit);
/* Whether searches have met such units. Gives code of the first, and what that means for a count.
 */
bool debuginfo_missing_unit(struct debuginfo *info, struct site *first, const char **reason);
/* Whether the linker dropped a function's code. Every address in its DIEs is then false. */
bool debuginfo_is_discarded(struct debuginfo *info, Dwarf_Die *function);
/* The same for the address that the DWARF gives a static variable. */
bool debuginfo_data_is_discarded(struct debuginfo *info, struct link_address address);
bool debuginfo_unit_at(struct debuginfo *info, struct site site, Dwarf_Die *unit);
/* The compiled function that covers @site. Without one, or any DWARF, @function stays as it is. */
bool image_function_die(struct image *image, struct site site, Dwarf_Die *function);
/* Adds the function, inlined copies and blocks that cover @site, outermost first. */
void debuginfo_scopes_at(struct debuginfo *info, struct site site, struct die_list *scopes);
/*
 * Adds the source position of @site, then that of each call it is inlined through. The last frame
 * is the compiled function. For a return address, ask about the byte before it.
 */
void debuginfo_frames_at(struct debuginfo *info, struct site site, struct source_frames *frames);
/* Adds the rows of @die's unit from @start to before @end, by address and then by view. */
void debuginfo_rows(struct debuginfo *info, Dwarf_Die *die, uint64_t start, uint64_t end,
		    struct line_rows *rows);
/* The DIE of the global or static variable that @symbol is. */
bool debuginfo_variable_of(struct debuginfo *info, const struct symbol *symbol, Dwarf_Die *die);

/* A path from @die's line table, tidied as in struct source_frame. */
const char *debuginfo_path(struct debuginfo *info, Dwarf_Die *die, const char *raw);
/* The file that DW_AT_decl_file or DW_AT_call_file names, tidied; or NULL. */
const char *debuginfo_die_file(struct debuginfo *info, Dwarf_Die *die, unsigned int attribute);
/* Adds each file in @unit's line table once, tidied. */
void debuginfo_unit_paths(struct debuginfo *info, Dwarf_Die *unit, struct path_list *paths);
/* The source file that @die's unit was compiled from, tidied; or NULL. */
const char *debuginfo_unit_file(struct debuginfo *info, Dwarf_Die *die);

/* A constant attribute, also from the DIE's abstract origin; or @otherwise. */
uint64_t die_number(Dwarf_Die *die, unsigned int attribute, uint64_t otherwise);
/* Follows a reference attribute, also of the DIE's abstract origin. */
bool die_follow(Dwarf_Die *die, unsigned int attribute, Dwarf_Die *target);
/* The abstract DIE of which @die is a copy, or @die itself. */
Dwarf_Die die_origin(Dwarf_Die *die);
/* Adds @outermost, then the inlined copies and blocks in it that cover @site. */
void die_scopes_at(const Dwarf_Die *outermost, struct site site, struct die_list *scopes);
/* How deep functions can be: C has them at the top; other languages, in nearly anything. */
int unit_nesting(Dwarf_Die *unit);
bool language_is_c(uint64_t language);
/* Where @die's unit was compiled, or NULL. */
const char *die_build_directory(Dwarf_Die *die);
/* Whether it is a function or an inlined copy of one. */
bool die_is_function(Dwarf_Die *die);
/* The address of a variable that has a fixed one. */
bool die_static_address(Dwarf_Die *die, struct link_address *address);
/* Whether it has addresses of its own. */
bool die_has_code(Dwarf_Die *die);
/* Where a function or an inlined copy starts to run. */
bool die_entry(Dwarf_Die *die, struct link_address *entry);
/* The same, but for a function it is where its symbol is, before any padding that DWARF skips. */
bool die_call_entry(struct image *image, Dwarf_Die *die, struct link_address *entry);
