/* DWARF's location expressions, as far as a probe can follow them. */
#pragma once

#include "symbols/places/place.h"
#include "symbols/values/location.h"

/* Reasons, here and above, are static text that follows the variable's name. NULL is success. */
#define WHY_OPTIMISED_OUT "is optimised out here"
#define WHY_DISCARDED "is not in the file: the linker discarded it"
#define WHY_COMPUTED "would have to be computed here, which a probe cannot do"
#define WHY_IN_PIECES "is split over several places here"
#define WHY_VECTOR "is in a floating-point or vector register here, which a probe cannot read"
#define WHY_THREAD_LOCAL "is thread-local, and a probe cannot read the thread pointer"

/* Where an entry of a location list holds. */
struct list_range {
	struct link_address start, end;
	bool is_new; /* it does not just take over when an instruction ends the one before */
};

struct expression {
	Dwarf_Attribute attribute; /* that it came from */
	Dwarf_Op *ops;
	size_t count;
	struct list_range range;
};

/* Where @part of the variable is that @expression describes. Returns a reason, or NULL. */
const char *expression_locate(const struct place *place, struct expression *expression,
			      struct bits part, struct location *location);
/* The same for a DW_AT_const_value. */
const char *constant_locate(Dwarf_Attribute *value, struct bits part, struct location *location);
