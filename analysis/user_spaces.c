#include "analysis/user_spaces.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "symbols/user/process.h"
#include "symbols/user/program.h"
#include "tracefs/map_events.h"
#include "util/clock.h"

struct region {
	struct mapping mapping; /* its path is in the spaces' texts */
	uint64_t time_ns;
	struct object *object;
	bool opened;
};

struct space {
	struct spaces *spaces;
	pid_t pid;
	uint64_t start_ns, end_ns;
	struct space *earlier; /* with the same process id */
	struct {
		ARRAY_OF(struct region);
	} regions; /* the oldest first */
	bool kept, reread;
	bool first_thread_exited; /* the others may live on */
};

struct spaces {
	struct map_events *events;
	struct search_paths paths;
	struct map wanted;    /* process ids; empty for all */
	struct map processes; /* a process id, to its latest space */
	struct map objects;   /* a file's identity, to its struct object */
	struct map texts;
	uint64_t known_ns;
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

static void add_region(struct space *space, const struct mapping *mapping, uint64_t time_ns)
{
	struct region region = { .mapping = *mapping, .time_ns = time_ns };
	bool matters = mapping->inode;

	/* A JIT compiler's code matters only where it takes the place of a file's. */
	array_for_each(other, &space->regions)
		matters |= other->mapping.inode && other->mapping.start < mapping->end &&
			   mapping->start < other->mapping.end;
	region.mapping.path =
		(char *)map_intern(&space->spaces->texts, matters ? mapping->path : "");
	if (matters && mapping->executable)
		array_push(&space->regions, region);
}

static void read_regions(struct space *space, uint64_t time_ns)
{
	_cleanup_(mappings_free) struct mapping_list mappings = {};

	error_ignore(process_mappings(space->pid, &mappings));
	array_for_each(mapping, &mappings)
		if (mapping->executable)
			add_region(space, mapping, time_ns);
}

/* perf gives 0 for a process outside our pid namespace. */
static bool is_wanted(const struct spaces *spaces, pid_t pid)
{
	return pid > 0 && (!spaces->wanted.count || map_find(&spaces->wanted, &pid, sizeof(pid)));
}

static void read_all(struct spaces *spaces, uint64_t time_ns)
{
	_array_ struct pid_list all = {};

	map_for_each(entry, &spaces->processes) {
		struct space *space = entry->value;

		space->end_ns = space->end_ns ?: time_ns;
	}
	process_list(&all);
	array_for_each(pid, &all)
		if (is_wanted(spaces, *pid))
			read_regions(begin_space(spaces, *pid, time_ns), time_ns);
}

struct error *spaces_open(const uint64_t *pids, size_t pid_count, const struct search_paths *paths,
			  struct spaces **spaces)
{
	uint64_t now = clock_now_ns();

	*spaces = xcalloc(1, sizeof(**spaces));
	(*spaces)->paths = *paths;
	for (size_t i = 0; i < pid_count; i++)
		map_add(&(*spaces)->wanted, &(pid_t){ process_of_thread((pid_t)pids[i]) },
			sizeof(pid_t));
	TRY(map_events_open(&(*spaces)->events));
	read_all(*spaces, now);
	return NULL;
}

static void apply(struct spaces *spaces, const struct map_event *event)
{
	struct space *space = latest(spaces, event->pid), *parent = latest(spaces, event->parent);

	if (event->kind == MAP_EVENT_EXEC || event->kind == MAP_EVENT_FORK)
		space = begin_space(spaces, event->pid, event->time_ns);
	if (space && event->kind == MAP_EVENT_MAPPED)
		add_region(space, &event->mapping, event->time_ns);
	if (parent && event->kind == MAP_EVENT_FORK)
		array_for_each(region, &parent->regions)
			array_push(&space->regions, *region);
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

uint64_t spaces_update(struct spaces *spaces)
{
	_array_ struct map_event_list events = {};
	uint64_t now = map_events_read(spaces->events, &events), lost_ns = 0;

	if (events.count)
		forget_before(spaces, spaces->known_ns - NS_PER_S);
	array_for_each(event, &events) {
		if (event->kind == MAP_EVENT_LOST)
			lost_ns = event->time_ns;
		else if (is_wanted(spaces, event->pid))
			apply(spaces, event);
		free(event->mapping.path);
	}
	if (spaces->some_end)
		end_spaces(spaces, now);
	if (lost_ns)
		read_all(spaces, now);
	return spaces->known_ns = now;
}

struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time_ns)
{
	struct space *space = latest(spaces, pid) ?: begin_space(spaces, pid, 0);

	while (space->start_ns > time_ns && space->earlier)
		space = space->earlier;
	space->kept = true;
	return space;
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

static void object_free(struct object *object)
{
	map_free(&object->primitives);
	image_free(object->image);
	free(object->root);
	free(object);
}

void spaces_forget(struct spaces *spaces)
{
	_cleanup_(map_free) struct map objects = spaces->objects, texts = spaces->texts,
				       mapped = {};

	forget_before(spaces, spaces->known_ns - NS_PER_S);
	spaces->objects = spaces->texts = (struct map){};
	map_for_each(entry, &spaces->processes) {
		for (const struct space *space = entry->value; space; space = space->earlier) {
			array_for_each(region, &space->regions) {
				region->mapping.path =
					(char *)map_intern(&spaces->texts, region->mapping.path);
				map_add(&mapped, &region->object, sizeof(struct object *));
			}
		}
	}
	map_for_each(entry, &objects) {
		if (map_find(&mapped, &entry->value, sizeof(entry->value)))
			*map_slot(&spaces->objects, entry->key, entry->key_size) = entry->value;
		else
			object_free(entry->value);
	}
}

void spaces_free(struct spaces *spaces)
{
	if (!spaces)
		return;
	map_events_close(spaces->events);
	forget_before(spaces, UINT64_MAX);
	map_for_each(entry, &spaces->objects)
		object_free(entry->value);
	map_free(&spaces->objects);
	map_free(&spaces->wanted);
	map_free(&spaces->texts);
	free(spaces);
}

static uint64_t in_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* Whether a file is the one that was mapped. overlayfs may mark the high bits of its inode. */
static bool is_mapped_file(int fd, const struct region *region, struct stat *status)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return fd >= 0 && !fstat(fd, status) &&
	       (uint32_t)status->st_ino == (uint32_t)region->mapping.inode &&
	       in_ns(now) - in_ns(status->st_mtim) >= clock_now_ns() - region->time_ns;
}

static int open_mapped_file(const struct space *space, const struct region *region,
			    struct stat *status)
{
	_free_ char *mapped = mapping_access_path(space->pid, &region->mapping);

	for (int way = 0; way < 3; way++) {
		_close_ int fd =
			way ? process_open_path(way == 1 ? space->pid : 0, region->mapping.path)
			    : open(mapped, O_PATH | O_CLOEXEC);

		if (is_mapped_file(fd, region, status))
			return take_fd(fd);
	}
	return -1;
}

static struct object *open_object(const struct space *space, const struct region *region)
{
	struct spaces *spaces = space->spaces;
	struct search_paths paths = spaces->paths;
	struct stat status = {};
	_close_ int fd = open_mapped_file(space, region, &status);
	_free_ char *opened = xasprintf("/proc/self/fd/%d", fd);
	uint64_t key[] = { status.st_dev, status.st_ino, in_ns(status.st_ctim) };
	struct object *object = map_get(&spaces->objects, key, sizeof(key));
	struct elf_file *file;

	if (fd < 0)
		return NULL;
	if (!object) {
		*map_slot(&spaces->objects, key, sizeof(key)) = object =
			xcalloc(1, sizeof(*object));
		paths.root = object->root = process_path(space->pid, "root");
		if (!error_ignore(elf_file_open_as(opened, region->mapping.path, &file)))
			error_ignore(image_from_file(file, NULL, &paths, &object->image));
	}
	return object->image ? object : NULL;
}

static struct object *object_of(const struct space *space, struct region *region)
{
	if (!region->opened && region->mapping.inode)
		region->object = open_object(space, region);
	region->opened = true;
	return region->object;
}

/* The latest region that holds the address; or with @below, the nearest that starts below it. */
static struct region *find_region(const struct space *space, uint64_t time_ns, uint64_t address,
				  bool below)
{
	struct region *best = NULL;

	array_for_each(region, &space->regions)
		if (region->time_ns <= time_ns && region->mapping.start <= address &&
		    (below ? !best || region->mapping.start >= best->mapping.start
			   : address < region->mapping.end))
			best = region;
	return best;
}

struct user_place space_code(struct space *space, uint64_t time_ns, struct address address)
{
	struct region *region = find_region(space, time_ns, address.value, false);
	struct user_place place = {};

	/* A CPU that came online during the run reports no mappings. */
	if (!region && !space->reread && space == latest(space->spaces, space->pid)) {
		space->reread = true;
		read_regions(space, time_ns);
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
