/* How a uprobe reaches a variable that has a fixed place in its file. */
#include <inttypes.h>

#include "probe/user_target.h"

/* Older kernels add the offset of "@+OFFSET" twice, so the distance is taken from the PC. */
struct error *user_fetch_static(struct target *target _unused_, const struct place *place,
				struct site site, bool address_only, struct probe *probe,
				char **fetch)
{
	uint64_t address = site_link(site).value;
	uint64_t probed = site_link(place->symbol->site).value + probe->offset;

	if (image_file(place->image)->header.e_type == ET_EXEC)
		*fetch = xasprintf("%c0x%" PRIx64, address_only ? '\\' : '@', address);
	else if (address_only)
		return error_failed("that address differs from process to process");
	else if (probe->is_return)
		return error_failed(
			"a return probe cannot find the globals of a position-independent file");
	else
		*fetch = xasprintf("%+" PRId64 "(%%%s)", (int64_t)(address - probed),
				   image_arch(place->image)->program_counter);
	return NULL;
}
