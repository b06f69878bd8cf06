#include "analysis/user_spaces.h"

#include "analysis/user_objects.h"
#include "symbols/user/process.h"
#include "symbols/user/program.h"
#include "tracefs/map_events.h"
#include "util/clock.h"

#define RING_SIZE (256 << 10)
#define LAZY_RING_SIZE (64 << 10)
/* When many processes are read, the next is begun if one takes longer. */
#define TURN_NS (10 * NS_PER_MS)

struct region {
	struct mapping mapping; /* its path is in the spaces' texts */
	uint64_t time_ns;	/* when it was mapped, or read */
	struct object *object;
	bool opened;
};

struct regions {
	ARRAY_OF(struct region);
};

/* What a process had mapped before it was followed. Those that it forks share it. */
struct legacy {
	size_t users;
	pid_t pid; /* whose maps are read: the first user that lives */
	struct errand *reading;
	bool is_read;
	struct regions regions;
};

struct space {
	struct spaces *spaces;
	pid_t pid;
	uint64_t start_ns, end_ns;
	struct space *earlier;	/* with the same process id */
	struct regions regions; /* from events, the oldest first */
	struct legacy *legacy;	/* NULL if the events tell all */
	size_t visited_regions;
	bool kept, reread;
	bool first_thread_exited; /* the others may live on */
};

struct spaces {
	struct map_events *events;
	struct objects objects;
	struct map processes; /* a process id, to its latest space */
	struct map texts;
	uint64_t known_ns, updated_ns, pruned_ns;
	bool lazy;
	bool some_end; /* a space that has not ended has lost its first thread */
};

static struct space *latest(const struct spaces *spaces, pid_t pid)
{
	return map_get(&spaces->processes, &pid, sizeof(pid));
}

static struct space *begin_space(struct spaces *spaces, pid_t pid, uint64_t time_ns)
{
	struct space **slot = (struct space **)map_slot(&spaces->processes, &pid, sizeof(pid));

	if (*slot && !(*slot)->end_ns)
		(*slot)->end_ns = time_ns;
	*slot = xmemdup(
		&(struct space){
			.spaces = spaces, .pid = pid, .start_ns = time_ns, .earlier = *slot },
		sizeof(struct space));
	return *slot;
}

static bool overlaps(const struct mapping *a, const struct mapping *b)
{
	return a->start < b->end && b->start < a->end;
}

static void add_region(struct spaces *spaces, struct regions *regions,
		       const struct mapping *mapping, uint64_t time_ns)
{
	struct region *region =
		array_push(regions, (struct region){ *mapping, .time_ns = time_ns });

	region->mapping.path = (char *)map_intern(&spaces->texts, mapping->path);
}

static bool has_object(const struct mapping *mapping)
{
	return mapping->inode || mapping_is_vdso(mapping);
}

/* A JIT compiler's code matters only where it takes the place of a file's. */
static bool matters(const struct space *space, const struct mapping *mapping)
{
	const struct regions *old = space->legacy ? &space->legacy->regions : &(struct regions){};

	return has_object(mapping) ||
	       array_any(other, &space->regions,
			 other->mapping.inode && overlaps(&other->mapping, mapping)) ||
	       array_any(other, old, overlaps(&other->mapping, mapping));
}

static void set_legacy(struct space *space, struct legacy *legacy)
{
	struct legacy *old = space->legacy;

	if (legacy)
		legacy->users++;
	space->legacy = legacy;
	if (!old || --old->users)
		return;
	errand_drop(old->reading);
	array_free(&old->regions);
	free(old);
}

static void renew_legacy(struct space *space)
{
	struct legacy legacy = { .pid = space->pid };

	if (space->legacy)
		array_for_each(region, &space->legacy->regions)
			array_push(&legacy.regions, *region);
	set_legacy(space, xmemdup(&legacy, sizeof(legacy)));
}

/* The process that had @legacy at @time_ns and has the id that it is read by, or NULL. */
static const struct space *heir_at(const struct spaces *spaces, const struct legacy *legacy,
				   uint64_t time_ns)
{
	const struct space *heir = latest(spaces, legacy->pid);

	while (heir && heir->start_ns > time_ns)
		heir = heir->earlier;
	return heir && heir->legacy == legacy && (!heir->end_ns || heir->end_ns > time_ns) ? heir
											   : NULL;
}

static void begin_reading(struct space *space)
{
	struct legacy *legacy = space->legacy;

	if (!legacy || legacy->is_read || legacy->reading)
		return;
	if (!heir_at(space->spaces, legacy, clock_now_ns()))
		legacy->pid = space->pid;
	legacy->reading = process_ask_for_maps(legacy->pid);
}

static void catch_up(struct spaces *spaces);

/* False while the maps have not come. */
static bool finish_reading(struct space *space, uint64_t patience_ns)
{
	struct legacy *legacy = space->legacy;
	_cleanup_(mappings_free) struct mapping_list mappings = {};
	struct guarded_file *file;
	const struct space *heir;

	if (!legacy || legacy->is_read)
		return true;
	begin_reading(space);
	file = errand_wait_for(legacy->reading, patience_ns);
	if (!file) {
		if (errand_was_refused(legacy->reading))
			errand_drop(take(legacy->reading));
		return false;
	}
	/* What an event tells of may be newer than the moments that will be asked about. */
	if (file->read_ns > space->spaces->known_ns)
		catch_up(space->spaces);
	heir = heir_at(space->spaces, legacy, file->read_ns);
	if (heir)
		mappings_parse(file->text.data, &mappings);
	array_for_each(mapping, &mappings)
		if (mapping->executable && has_object(mapping) &&
		    !array_any(other, &heir->regions,
			       other->time_ns <= file->read_ns &&
				       overlaps(&other->mapping, mapping)))
			add_region(space->spaces, &legacy->regions, mapping, file->read_ns);
	errand_drop(take(legacy->reading));
	/* If that process had left, one that it forked may still tell. */
	legacy->is_read = mappings.count || legacy->pid == space->pid;
	legacy->pid = space->pid;
	return legacy->is_read;
}

/* Starts anew with every process, whose maps are read when they are first needed. */
static void list_all(struct spaces *spaces, uint64_t time_ns)
{
	_array_ struct pid_list all = {};

	map_for_each(entry, &spaces->processes) {
		struct space *space = entry->value;

		space->end_ns = space->end_ns ?: time_ns;
	}
	process_list(&all);
	array_for_each(pid, &all)
		renew_legacy(begin_space(spaces, *pid, time_ns));
}

static struct error *follow(const struct search_paths *paths, bool lazy, struct spaces **spaces)
{
	uint64_t now = clock_now_ns();

	*spaces = xcalloc(1, sizeof(**spaces));
	(*spaces)->objects.paths = *paths;
	(*spaces)->lazy = lazy;
	TRY(map_events_open(lazy ? LAZY_RING_SIZE : RING_SIZE, &(*spaces)->events));
	list_all(*spaces, now);
	return NULL;
}

struct error *spaces_open_lazily(const struct search_paths *paths, struct spaces **spaces)
{
	return follow(paths, true, spaces);
}

struct error *spaces_open(const uint64_t *pids, size_t pid_count, const struct search_paths *paths,
			  struct spaces **spaces)
{
	_array_ struct pid_list wanted = {};

	TRY(follow(paths, false, spaces));
	for (size_t i = 0; i < pid_count; i++)
		array_push(&wanted, process_of_thread((pid_t)pids[i]));
	if (!pid_count)
		process_list(&wanted);
	array_for_each(pid, &wanted)
		if (latest(*spaces, *pid))
			finish_reading(latest(*spaces, *pid), TURN_NS);
	/* A runtime is known by its maps, so wait for the slow ones. Their time runs out together.
	 */
	array_for_each(pid, &wanted)
		if (latest(*spaces, *pid))
			finish_reading(latest(*spaces, *pid), UINT64_MAX);
	return NULL;
}

static void apply(struct spaces *spaces, const struct map_event *event)
{
	struct space *space = latest(spaces, event->pid), *parent = latest(spaces, event->parent);

	if (event->kind == MAP_EVENT_EXEC || event->kind == MAP_EVENT_FORK)
		space = begin_space(spaces, event->pid, event->time_ns);
	if (space && event->kind == MAP_EVENT_MAPPED && matters(space, &event->mapping))
		add_region(spaces, &space->regions, &event->mapping, event->time_ns);
	if (parent && event->kind == MAP_EVENT_FORK) {
		array_for_each(region, &parent->regions)
			array_push(&space->regions, *region);
		set_legacy(space, parent->legacy);
	} else if (event->kind == MAP_EVENT_FORK) {
		renew_legacy(space);
	}
	if (space && event->kind == MAP_EVENT_EXIT)
		spaces->some_end = space->first_thread_exited = true;
}

static void end_spaces(struct spaces *spaces, uint64_t time_ns)
{
	spaces->some_end = false;
	map_for_each(entry, &spaces->processes) {
		struct space *space = entry->value;

		if (!space->first_thread_exited || space->end_ns)
			continue;
		if (process_live_thread(space->pid))
			spaces->some_end = true;
		else
			space->end_ns = time_ns;
	}
}

/* Unlinks and frees the spaces in a chain that ended before @time_ns, and that nobody has. */
static struct space *prune(struct space *chain, uint64_t time_ns)
{
	for (struct space **link = &chain, *space; (space = *link);) {
		if (time_ns != UINT64_MAX &&
		    (space->kept || !space->end_ns || space->end_ns >= time_ns)) {
			link = &space->earlier;
			continue;
		}
		*link = space->earlier;
		set_legacy(space, NULL);
		array_free(&space->regions);
		free(space);
	}
	return chain;
}

static void forget_before(struct spaces *spaces, uint64_t time_ns)
{
	_cleanup_(map_free) struct map old = spaces->processes;

	spaces->processes = (struct map){};
	map_for_each(entry, &old) {
		struct space *chain = prune(entry->value, time_ns);

		if (chain)
			*map_slot(&spaces->processes, entry->key, entry->key_size) = chain;
	}
}

static void catch_up(struct spaces *spaces)
{
	_array_ struct map_event_list events = {};
	uint64_t now = map_events_read(spaces->events, &events), lost_ns = 0;

	array_for_each(event, &events) {
		if (event->kind == MAP_EVENT_LOST)
			lost_ns = event->time_ns;
		/* perf gives 0 for a process outside our pid namespace. */
		else if (event->pid > 0)
			apply(spaces, event);
		free(event->mapping.path);
	}
	if (lost_ns)
		list_all(spaces, now);
	spaces->known_ns = now;
}

uint64_t spaces_update(struct spaces *spaces)
{
	/* Both go through every process. */
	bool tidy = !spaces->lazy || clock_now_ns() - spaces->pruned_ns >= NS_PER_S;

	if (tidy && spaces->updated_ns)
		forget_before(spaces, spaces->updated_ns - NS_PER_S);
	catch_up(spaces);
	if (tidy && spaces->some_end)
		end_spaces(spaces, spaces->known_ns);
	if (tidy)
		spaces->pruned_ns = spaces->known_ns;
	return spaces->updated_ns = spaces->known_ns;
}

struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time_ns)
{
	struct space *space = latest(spaces, pid);

	if (!space) {
		space = begin_space(spaces, pid, 0);
		renew_legacy(space);
	}
	while (space->start_ns > time_ns && space->earlier)
		space = space->earlier;
	space->kept = true;
	return space;
}

void spaces_visit_new_code(struct spaces *spaces, code_visitor *visit, void *data)
{
	map_for_each(entry, &spaces->processes) {
		struct space *space = entry->value;
		const struct regions *old =
			space->legacy ? &space->legacy->regions : &(struct regions){};

		if (space->end_ns || space->visited_regions == old->count + space->regions.count)
			continue;
		space->visited_regions = old->count + space->regions.count;
		array_for_each(region, old)
			visit(data, space, space->pid, &region->mapping);
		array_for_each(region, &space->regions)
			visit(data, space, space->pid, &region->mapping);
	}
}

bool space_is_ready(struct space *space, uint64_t patience_ns)
{
	return finish_reading(space, patience_ns);
}

bool space_has_ended(const struct space *space)
{
	return space->end_ns;
}

void spaces_release(struct spaces *spaces)
{
	map_for_each(entry, &spaces->processes)
		for (struct space *space = entry->value; space; space = space->earlier)
			space->kept = false;
}

void space_keep(struct space *space)
{
	space->kept = true;
}

static void keep_regions(struct spaces *spaces, const struct regions *regions, struct map *mapped)
{
	array_for_each(region, regions) {
		region->mapping.path = (char *)map_intern(&spaces->texts, region->mapping.path);
		map_add(mapped, &region->object, sizeof(struct object *));
	}
}

void spaces_forget(struct spaces *spaces)
{
	_cleanup_(map_free) struct map texts = spaces->texts, mapped = {};

	forget_before(spaces, spaces->updated_ns - NS_PER_S);
	spaces->texts = (struct map){};
	map_for_each(entry, &spaces->processes) {
		for (const struct space *space = entry->value; space; space = space->earlier) {
			keep_regions(spaces, &space->regions, &mapped);
			if (space->legacy)
				keep_regions(spaces, &space->legacy->regions, &mapped);
		}
	}
	objects_keep_only(&spaces->objects, &mapped);
}

void spaces_free(struct spaces *spaces)
{
	if (!spaces)
		return;
	map_events_close(spaces->events);
	forget_before(spaces, UINT64_MAX);
	objects_free(&spaces->objects);
	map_free(&spaces->texts);
	free(spaces);
}

static struct object *object_of(const struct space *space, struct region *region)
{
	if (!region->opened && has_object(&region->mapping))
		region->object = objects_open(&space->spaces->objects, space->pid, &region->mapping,
					      region->time_ns);
	region->opened = true;
	return region->object && object_is_intact(region->object) ? region->object : NULL;
}

/* The latest region that holds the address; or with @below, the nearest that starts below it. */
static struct region *search(const struct regions *regions, uint64_t time_ns, uint64_t address,
			     bool below, struct region *best)
{
	array_for_each(region, regions)
		if (region->time_ns <= time_ns && region->mapping.start <= address &&
		    (below ? !best || region->mapping.start >= best->mapping.start
			   : address < region->mapping.end))
			best = region;
	return best;
}

static struct region *find_region(struct space *space, uint64_t time_ns, uint64_t address,
				  bool below)
{
	struct region *old = NULL;

	finish_reading(space, space->spaces->lazy ? 0 : UINT64_MAX);
	if (space->legacy)
		old = search(&space->legacy->regions, UINT64_MAX, address, below, NULL);
	return search(&space->regions, time_ns, address, below, old);
}

struct user_place space_code(struct space *space, uint64_t time_ns, struct address address)
{
	struct region *region = find_region(space, time_ns, address.value, false);
	struct user_place place = {};

	/* A CPU that came online during the run reports no mappings. */
	if (!region && !space->reread && !space->spaces->lazy && !space->end_ns &&
	    (!space->legacy || space->legacy->is_read) && process_live_thread(space->pid)) {
		space->reread = true;
		renew_legacy(space);
		region = find_region(space, time_ns, address.value, false);
	}
	if (region && object_of(space, region) &&
	    program_site_at_offset(region->object->image,
				   address.value - region->mapping.start +
					   region->mapping.file_offset,
				   &place.site))
		place.object = region->object;
	return place;
}

struct user_place space_data(struct space *space, uint64_t time_ns, struct address address)
{
	struct region *region = find_region(space, time_ns, address.value, true);
	struct user_place place = {};
	struct link_address start;

	if (region && object_of(space, region) &&
	    program_code_mapped_at(region->object->image, region->mapping.file_offset, &start) &&
	    image_site_at(
		    region->object->image,
		    (struct link_address){ start.value + address.value - region->mapping.start },
		    &place.site))
		place.object = region->object;
	return place;
}
