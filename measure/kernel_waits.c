#include "measure/kernel_waits.h"

#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/fexit.h"
#include "probe/registry.h"

static struct error *attach_event(struct kernel_waits *waits, struct session *session,
				  const struct probe *place, struct program_copy copy, int *fd)
{
	struct probe *probe =
		array_push(&waits->probes,
			   (struct probe){ .event = xasprintf("wait_%zu", waits->probes.count),
					   .is_return = place->is_return,
					   .return_slots = place->is_return ? RETURN_SLOTS_MAX : 0,
					   .location = xstrdup(place->location) });
	struct temp_probes *temp_probes;
	int program;
	uint64_t id;

	TRY(session_temp_probes(session, &temp_probes));
	TRY(temp_probes_place(temp_probes, probe));
	TRY(tracefs_event_id(session->tracefs, probe->group, probe->event, &id));
	TRY(aggregator_copy_program(session->aggregator, &copy, &program));
	return program_attach_event(program, id, fd);
}

static struct error *attach_probe(struct kernel_waits *waits, struct session *session,
				  const struct wait_probe *probe, uint32_t site)
{
	const struct probe *place = &probe->probe;
	bool is_exit = place->is_return && !(probe->site.actions & DECLARED_BEGINS);
	struct program_copy copy = { is_exit ? session->skeleton->progs.lp_declared_exit
					     : session->skeleton->progs.lp_declared_kernel,
				     .scope = site };
	struct kernel *kernel = session_kernel(session);
	struct fexit_target function = { kernel_btf(kernel), place->module, place->symbol };
	int fd;

	if (!is_exit || !fexit_can_find(kernel, place->symbol) ||
	    error_ignore(fexit_attach(session->aggregator, copy, function, &fd)))
		TRY(attach_event(waits, session, place, copy, &fd));
	array_push(&waits->links, (struct kernel_wait_link){ probe->site.wait, fd });
	waits->is_kernels[probe->site.wait] = true;
	return NULL;
}

/* A call's exit comes before its entry in the plan, so its entry still sees the return address. */
struct error *kernel_waits_attach(struct kernel_waits *waits, struct session *session,
				  const struct wait_plan *plan, struct probed_files *files)
{
	array_for_each(probe, plan) {
		struct error *err;
		uint32_t site;

		if (probe->file)
			continue;
		err = probed_files_add_site(files, &probe->site, &site)
			      ?: attach_probe(waits, session, probe, site);
		if (err)
			return error_wrap(err, "cannot probe %s", probe->probe.location);
	}
	return NULL;
}

/* The programs' count is read last, so that no race looks like a miss. */
uint64_t kernel_waits_missed(struct kernel_waits *waits, struct session *session,
			     const struct declared_state *states)
{
	uint64_t hits = 0, seen = 0, missed = 0;

	if (!waits->links.count ||
	    error_ignore(registry_refresh_counts(session->tracefs, &waits->probes)))
		return waits->missed;
	array_for_each(probe, &waits->probes) {
		hits += probe->is_return ? 0 : probe->hits;
		missed += probe->missed;
	}
	for (size_t wait = 0; wait < DECLARED_WAITS; wait++)
		seen += waits->is_kernels[wait] ? states[wait].hits : 0;
	missed += subtract_capped(hits, seen);
	if (!session->start_ns)
		waits->missed_before = missed;
	return waits->missed = subtract_capped(missed, waits->missed_before);
}

void kernel_waits_detach_one(struct kernel_waits *waits, uint32_t wait)
{
	array_for_each(link, &waits->links)
		if (link->wait == wait)
			close(link->fd);
	array_keep_if(link, &waits->links, link->wait != wait);
}

void kernel_waits_detach(struct kernel_waits *waits)
{
	while (waits->links.count)
		close(waits->links.items[--waits->links.count].fd);
}

void kernel_waits_free(struct kernel_waits *waits)
{
	array_free(&waits->links);
	probe_list_free(&waits->probes);
}
