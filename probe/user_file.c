#include "probe/user_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "probe/describe.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/user/process.h"
#include "symbols/user/program.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/namespaces.h"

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

/* 0 for a descriptor of -1. */
static uint64_t identity_of(int fd)
{
	struct stat status = {};
	bool known = !fstat(fd, &status);
	uint64_t parts[] = { status.st_dev, status.st_ino };

	return known ? hash_bytes(parts, sizeof(parts)) >> 1 | 1 : 0;
}

bool user_file_is_at(const struct user_file *file, const char *path)
{
	_close_ int fd = open(path, O_PATH | O_CLOEXEC);

	return identity_of(fd) == identity_of(file->fd);
}

/*
 * A change to a file of overlayfs, even to its mode, copies it to a new inode of the upper layer,
 * which has no probes. Only its time of birth shows that. 0 on other file systems.
 */
static uint64_t overlay_birth(int fd)
{
	struct statfs mount;
	struct statx status;

	if (fstatfs(fd, &mount) || mount.f_type != OVERLAYFS_SUPER_MAGIC ||
	    statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status))
		return 0;
	return status.stx_mask & STATX_BTIME
		       ? status.stx_btime.tv_sec * NS_PER_S + status.stx_btime.tv_nsec
		       : 1;
}

/* tracefs splits its commands at whatever Latin-1 calls a blank, and takes # for a comment. */
static bool tracefs_takes(const char *path)
{
	for (const unsigned char *at = (const unsigned char *)path; *at; at++)
		if (*at <= ' ' || *at == '#' || *at >= 0x7f)
			return false;
	return strlen(path) <= PLAIN_PATH_LIMIT;
}

char *user_file_location(const struct user_file *file, uint64_t offset)
{
	if (tracefs_takes(file->path) && user_file_is_at(file, file->path))
		return xasprintf("%s:0x%" PRIx64, file->path, offset);
	return xasprintf(DESCRIPTORS "%d:0x%" PRIx64, file->fd, offset);
}

void user_file_locate(const struct user_file *file, const char *fingerprint, uint64_t offset,
		      struct probe *probe)
{
	struct stat status;

	probe->kind = UPROBE;
	probe->binary = xstrdup(file->path);
	probe->file_offset = offset;
	probe->location = user_file_location(file, offset);
	probe->load_id = identity_of(file->fd);
	probe->probed_file = (struct probed_file){
		.fingerprint = xstrdup(fingerprint),
		.inode = fstat(file->fd, &status) ? 0 : (uint32_t)status.st_ino,
		.overlay_birth = overlay_birth(file->fd),
		.mount_namespace = namespace_of(0, "mnt"),
		.process_path = xstrdup(file->process_path),
		.pid = file->process_path ? file->pid : 0,
	};
}

/* Takes @fd over, and says whether it is the probe's file. */
static bool holds(struct user_file *file, int fd, const struct probe *probe)
{
	close_descriptor(&file->fd);
	file->fd = fd;
	return identity_of(fd) == probe->load_id;
}

static bool find_mapped(struct user_file *file, pid_t pid, const struct probe *probe)
{
	_cleanup_(mappings_free) struct mapping_list mappings = {};
	uint64_t inode = probe->probed_file.inode;

	error_ignore(process_mappings(pid, &mappings));
	array_for_each(mapping, &mappings) {
		/* overlayfs may mark the high bits of an inode. */
		if (!mapping->inode ||
		    ((uint32_t)mapping->inode != inode && !str_equal(mapping->path, probe->binary)))
			continue;
		if (holds(file, mapping_open(pid, mapping), probe))
			return true;
	}
	return false;
}

static bool find_in_process(struct user_file *file, pid_t pid, const struct probe *probe)
{
	return holds(file, process_open_path(pid, probe->binary), probe) ||
	       find_mapped(file, pid, probe);
}

/* The noted process may have ended, or its number be that of another pid namespace. */
static bool find_in_any_process(struct user_file *file, const struct probe *probe)
{
	pid_t noted = (pid_t)probe->probed_file.pid;
	_array_ struct pid_list all = {};

	if (noted && find_in_process(file, noted, probe))
		return true;
	process_list(&all);
	return array_any(pid, &all, find_in_process(file, *pid, probe));
}

static struct error *find_file(const struct probe *probe, struct user_file *file)
{
	const char *process_path = probe->probed_file.process_path;
	uint64_t mounts = probe->probed_file.mount_namespace;
	bool is_elsewhere = process_path || (mounts && mounts != namespace_of(0, "mnt"));
	const char *name = path_base(probe->binary);
	bool replaced;

	if (holds(file, process_open_path(0, probe->binary), probe))
		return NULL;
	replaced = file->fd >= 0;
	if (process_path && holds(file, process_open_path(0, process_path), probe))
		return NULL;
	if (is_elsewhere && find_in_any_process(file, probe))
		return NULL;
	if (process_path)
		return error_failed("its process has ended, or no longer has its %s", name);
	return error_failed(replaced ? "%s was replaced; add it again" : "%s was deleted or moved",
			    name);
}

struct error *uprobe_open_file(const struct probe *probe, struct user_file *file)
{
	uint64_t birth = probe->probed_file.overlay_birth;
	_cleanup_(elf_file_closep) struct elf_file *elf = NULL;
	const char *name = path_base(probe->binary);
	_free_ char *fingerprint = NULL;

	*file = (struct user_file){ .fd = -1, .path = xstrdup(probe->binary) };
	TRY(find_file(probe, file));
	if (!error_ignore(user_file_read(file, &elf)))
		fingerprint = elf_file_fingerprint(elf);
	/* The old offset could now be in the middle of an instruction. */
	if (!str_equal(fingerprint, probe->probed_file.fingerprint))
		return error_failed("%s was overwritten; add it again", name);
	if (birth && birth != overlay_birth(file->fd))
		return error_failed("overlayfs has copied %s to its upper layer; add it again",
				    name);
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
				probe->probed_file.pid, probe->probed_file.fingerprint ?: "",
				probe->binary);
		reason = map_slot_string(&reasons, key);
		if (!*reason) {
			struct error *err = uprobe_open_file(probe, &file);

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
