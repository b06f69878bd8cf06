#include "probe/user_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probe/describe.h"
#include "symbols/process.h"
#include "symbols/program.h"
#include "symbols/source_name.h"
#include "util/map.h"

/* A longer path would leave a tracefs command little room for arguments. */
#define PLAIN_PATH_LIMIT 512
#define DESCRIPTORS "/proc/self/fd/"

void user_file_close(struct user_file *file)
{
	close_descriptor(&file->fd);
	free(file->path);
	free(file->process_path);
	*file = (struct user_file){ .fd = -1 };
}

struct error *user_file_read(const struct user_file *file, struct elf_file **elf)
{
	_free_ char *opened = xasprintf(DESCRIPTORS "%d", file->fd);

	return elf_file_open_as(opened, file->path, elf);
}

static uint64_t identity_of(const struct stat *status)
{
	uint64_t parts[] = { status->st_dev, status->st_ino };

	return hash_bytes(parts, sizeof(parts)) >> 1 | 1;
}

static uint64_t identity_at(const char *path)
{
	struct stat status;

	return path && !stat(path, &status) ? identity_of(&status) : 0;
}

/* tracefs splits its commands at whatever Latin-1 calls a blank, and takes # for a comment. */
static bool tracefs_takes(const char *path)
{
	for (const unsigned char *at = (const unsigned char *)path; *at; at++)
		if (*at <= ' ' || *at == '#' || *at >= 0x7f)
			return false;
	return strlen(path) <= PLAIN_PATH_LIMIT;
}

static char *location_in(const struct user_file *file, uint64_t offset)
{
	_free_ char *opened = xasprintf(DESCRIPTORS "%d", file->fd);
	bool by_path = tracefs_takes(file->path) && identity_at(file->path) == identity_at(opened);

	return xasprintf("%s:0x%" PRIx64, by_path ? file->path : opened, offset);
}

void user_file_locate(const struct user_file *file, const char *fingerprint, uint64_t offset,
		      struct probe *probe)
{
	struct stat status;

	probe->kind = UPROBE;
	probe->binary = xstrdup(file->path);
	probe->file_offset = offset;
	probe->location = location_in(file, offset);
	probe->load_id = fstat(file->fd, &status) ? 0 : identity_of(&status);
	probe->extra = probe->extra ?: json_object_new_object();
	json_set_string(probe->extra, "_fingerprint", fingerprint);
	if (file->process_path) {
		json_set_string(probe->extra, "_process_path", file->process_path);
		json_set_number(probe->extra, "_pid", file->pid);
	}
}

static bool holds(struct user_file *file, int fd, uint64_t identity)
{
	struct stat status;

	close_descriptor(&file->fd);
	file->fd = fd;
	return fd >= 0 && !fstat(fd, &status) && identity_of(&status) == identity;
}

/* Opens the probe's own file, by its path or through the process that it was placed for. */
static struct error *reopen(const struct probe *probe, struct user_file *file)
{
	const char *process_path = json_get_string(probe->extra, "_process_path");
	pid_t pid = (pid_t)json_get_number(probe->extra, "_pid");
	_cleanup_(elf_file_closep) struct elf_file *elf = NULL;
	const char *name = path_base(probe->binary);
	_free_ char *fingerprint = NULL;

	*file = (struct user_file){ .fd = -1, .path = xstrdup(probe->binary) };
	if (!holds(file, process_open_path(0, probe->binary), probe->load_id)) {
		if (!process_path)
			return error_failed(file->fd < 0 ? "%s was deleted or moved"
							 : "%s was replaced; add it again",
					    name);
		if (!holds(file, process_open_path(0, process_path), probe->load_id) &&
		    !holds(file, process_open_path(pid, probe->binary), probe->load_id))
			return error_failed("process %d has ended, or no longer has its %s", pid,
					    name);
	}
	if (!error_ignore(user_file_read(file, &elf)))
		fingerprint = elf_file_fingerprint(elf);
	/* The old offset could now be in the middle of an instruction. */
	if (!str_equal(fingerprint, json_get_string(probe->extra, "_fingerprint")))
		return error_failed("%s was overwritten; add it again", name);
	return NULL;
}

void uprobes_check_stale(struct probe_list *probes)
{
	_cleanup_(map_free_values) struct map reasons = {};

	array_for_each(probe, probes) {
		_cleanup_(user_file_close) struct user_file file = { .fd = -1 };
		_free_ char *key = NULL;
		void **reason;

		if (probe->kind != UPROBE || !probe->load_id || !probe->binary ||
		    probe->state == PROBE_STALE)
			continue;
		key = xasprintf("%" PRIx64 " %" PRIx64 " %s %s", probe->load_id,
				json_get_number(probe->extra, "_pid"),
				json_get_string(probe->extra, "_fingerprint") ?: "", probe->binary);
		reason = map_slot_string(&reasons, key);
		if (!*reason) {
			struct error *err = reopen(probe, &file);

			*reason = err ? error_into_message(err) : xstrdup("");
		}
		if (*(char *)*reason) {
			probe->state = PROBE_STALE;
			probe_set_text(&probe->stale_reason, *reason);
		}
	}
}

void uprobes_describe(struct probe_list *probes)
{
	_cleanup_(image_freep) struct image *image = NULL;
	const char *opened = NULL;

	array_for_each(probe, probes) {
		struct place place;
		struct site site;

		/* Such a path meant something only to the process that wrote it. */
		if (probe->kind != UPROBE || probe->symbol || !probe->binary ||
		    probe->binary[0] != '/' || str_starts(probe->binary, "/proc/self/"))
			continue;
		if (!str_equal(opened, probe->binary)) {
			opened = probe->binary;
			image_free(take(image));
			error_ignore(image_open(opened, NULL, &image));
		}
		if (!image || !program_site_at_offset(image, probe->file_offset, &site) ||
		    !place_at(image, site, &place))
			continue;
		probe_describe_place(probe, &place);
		free(probe->function);
		probe->function = symbol_source_name(place.symbol->name);
	}
}

struct error *uprobe_companions(const struct probe *probe, bool exits, struct user_file *file,
				struct probe_list *companions)
{
	struct json_object *offsets = exits ? json_get_array(probe->extra, "_exits") : NULL;

	TRY(reopen(probe, file));
	if (!offsets)
		array_push(companions,
			   (struct probe){ .kind = UPROBE,
					   .is_return = exits,
					   .location = location_in(file, probe->file_offset) });
	for (size_t i = 0; i < json_count(offsets); i++) {
		uint64_t offset = json_object_get_uint64(json_object_array_get_idx(offsets, i));

		array_push(companions,
			   (struct probe){ .kind = UPROBE, .location = location_in(file, offset) });
	}
	return NULL;
}
