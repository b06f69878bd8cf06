#include "bpf/stuck_processes.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbols/user/process.h"
#include "util/clock.h"
#include "util/file.h"

/* A process is stuck if the lock is held at each of these looks. */
#define LOOKS 30
#define LOOK_PAUSE_US 10000
#define STUCK_VALID_NS NS_PER_S

void stuck_processes_prepare(struct aggregator *aggregator)
{
	use_program(aggregator_skeleton(aggregator)->progs.lp_locked_spaces);
}

static struct error *iterate(const struct bpf_program *program, struct text *listing)
{
	struct bpf_link *link;
	_close_ int fd = -1;

	TRY(program_attach(program, &link));
	fd = bpf_iter_create(bpf_link__fd(link));
	bpf_link__destroy(link);
	return file_read_fd(fd, "the list of tasks", SIZE_MAX / 2, listing);
}

static void list_locked(struct aggregator *aggregator, struct stuck_processes *locked)
{
	_text_ struct text listing = {};
	struct stuck_process each;

	error_ignore(iterate(aggregator_skeleton(aggregator)->progs.lp_locked_spaces, &listing));
	for (size_t at = 0; at + sizeof(each) <= listing.length; at += sizeof(each)) {
		memcpy(&each, listing.data + at, sizeof(each));
		if (each.pid != (uint32_t)getpid() &&
		    !array_any(other, locked, other->pid == each.pid))
			array_push(locked, each);
	}
}

static void find_stuck(struct aggregator *aggregator, struct stuck_processes *stuck)
{
	stuck->count = 0;
	list_locked(aggregator, stuck);
	for (int look = 1; look < LOOKS && stuck->count; look++) {
		_array_ struct stuck_processes locked = {};

		usleep(LOOK_PAUSE_US);
		list_locked(aggregator, &locked);
		array_keep_if(each, stuck, array_any(still, &locked, still->pid == each->pid));
	}
	stuck->found_ns = clock_now_ns();
}

/* Reading its maps takes the same lock, so it may be that nobody can tell. */
static bool may_map(pid_t pid, uint32_t inode)
{
	_cleanup_(mappings_free) struct mapping_list mappings = {};

	return error_ignore(process_mappings(pid, &mappings)) ||
	       array_any(mapping, &mappings, (uint32_t)mapping->inode == inode);
}

pid_t stuck_process_of_file(struct aggregator *aggregator, struct stuck_processes *known, int fd,
			    bool is_library)
{
	struct stat status = {};

	fstat(fd, &status);
	if (!known->count || clock_now_ns() - known->found_ns > STUCK_VALID_NS)
		find_stuck(aggregator, known);
	array_for_each(each, known)
		if (each->program_inode == (uint32_t)status.st_ino ||
		    (is_library && may_map((pid_t)each->pid, status.st_ino)))
			return (pid_t)each->pid;
	return 0;
}
