#include "measure/source.h"

extern const struct source_ops tracepoint_source;
extern const struct source_ops slow_path_source;
extern const struct source_ops settings_source;
extern const struct source_ops holder_source;
extern const struct source_ops scope_source;
extern const struct source_ops user_source;
extern const struct source_ops hold_source;
extern const struct source_ops declared_source;

/* In the order in which they are prepared and attached. */
const struct source_ops *const session_sources[] = {
	&settings_source,   /* it may refuse, before any kprobe is armed */
	&tracepoint_source, /* sets wait_source if it can serve */
	&slow_path_source,  /* or else this does */
	&holder_source,	    &scope_source, &hold_source, &user_source, &declared_source, NULL,
};
