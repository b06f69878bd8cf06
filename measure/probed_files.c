#include "measure/probed_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "probe/user_file.h"
#include "util/clock.h"

#define REMARKS_MAX 32
#define RETRY_NS NS_PER_S

bool file_identity_of(int fd, struct file_identity *identity)
{
	struct statfs mount;
	struct timespec changed;
	struct stat status;
	bool is_overlay;

	if (fstat(fd, &status) || fstatfs(fd, &mount) || !S_ISREG(status.st_mode))
		return false;
	/*
	 * overlayfs has a device for each mount, and may mark the high bits of an inode. Any change
	 * makes it copy the file, and the copy has no probes.
	 */
	is_overlay = mount.f_type == OVERLAYFS_SUPER_MAGIC;
	changed = is_overlay ? status.st_ctim : status.st_mtim;
	*identity = (struct file_identity){ is_overlay ? 0 : status.st_dev,
					    is_overlay ? (uint32_t)status.st_ino : status.st_ino,
					    status.st_size,
					    changed.tv_sec * NS_PER_S + changed.tv_nsec };
	return true;
}

void probed_files_remark(struct probed_files *files, wait_mask unseen, const char *format, ...)
{
	_free_ char *text = FORMAT_ARGUMENTS(format);

	pthread_mutex_lock(&files->remarks_lock);
	if (!array_any(remark, &files->remarks, str_equal(remark->text, text)) &&
	    files->remarks.count < (unseen ? 2 * REMARKS_MAX : REMARKS_MAX))
		array_push(&files->remarks, (struct remark){ take(text), unseen });
	pthread_mutex_unlock(&files->remarks_lock);
}

struct error *probed_files_add_site(struct probed_files *files, const struct declared_site *site,
				    uint32_t *id)
{
	const struct map_entry *known = map_find(&files->site_ids, site, sizeof(*site));

	*id = 1 + (known ? known - files->site_ids.items : (ptrdiff_t)files->site_ids.count);
	if (*id >= DECLARED_SITES)
		return error_failed("there are more than %d kinds of probe", DECLARED_SITES - 1);
	if (map_add(&files->site_ids, site, sizeof(*site)))
		files->sites[*id] = *site;
	return NULL;
}

struct probed_program *probed_files_find(struct probed_files *files,
					 const struct file_identity *identity)
{
	array_for_each(program, &files->programs)
		if (!memcmp(&(*program)->identity, identity, sizeof(*identity)))
			return *program;
	return NULL;
}

/*
 * The probes would stay at their offsets in whatever is written over the file. With a lease,
 * whoever opens it for that waits until they have gone. Its signal is one that does nothing.
 */
static struct error *open_program(struct probed_files *files, const struct user_file *file,
				  struct probed_program **program)
{
	_free_ char *path = xasprintf("/proc/self/fd/%d", file->fd);
	_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct probed_program made = {};

	if (fd < 0 || !file_identity_of(fd, &made.identity))
		return error_errno(errno, "cannot open %s", file->path);
	*program = probed_files_find(files, &made.identity);
	if (*program)
		return NULL;
	made.leased = !fcntl(fd, F_SETSIG, SIGURG) && !fcntl(fd, F_SETLEASE, F_RDLCK);
	made.name = xstrdup(path_base(file->path));
	made.fd = take_fd(fd);
	*program = *array_push(&files->programs, xmemdup(&made, sizeof(made)));
	return NULL;
}

struct error *probed_files_add(struct probed_files *files, const struct wait_probe *probe,
			       struct probed_program **program)
{
	struct file_probe made = { probe->probe.file_offset, probe->semaphore,
				   .wait = probe->site.wait, .fd = -1 };

	TRY(probed_files_add_site(files, &probe->site, &made.site));
	TRY(open_program(files, probe->file, program));
	if (array_any(other, &(*program)->probes,
		      other->offset == made.offset && other->site == made.site))
		return NULL;
	array_push(&(*program)->probes, made);
	(*program)->types |= WAIT_BIT(probe->site.type);
	(*program)->armed = false;
	return NULL;
}

static struct error *program_for_site(struct probed_files *files, uint32_t site, int *fd)
{
	const struct bpf_program *program =
		aggregator_skeleton(files->aggregator)->progs.lp_declared_user;
	const int *known = map_get(&files->copies, &site, sizeof(site));

	*fd = known ? *known : bpf_program__fd(program);
	if (known || files->has_cookies)
		return NULL;
	TRY(aggregator_copy_program(files->aggregator,
				    &(struct program_copy){ program, .scope = site }, fd));
	*map_slot(&files->copies, &site, sizeof(site)) = xmemdup(fd, sizeof(*fd));
	return NULL;
}

static bool is_too_fast(const struct probed_files *files, const struct file_probe *probe)
{
	return __atomic_load_n(&files->too_fast[probe->wait], __ATOMIC_RELAXED);
}

static bool begins(const struct probed_files *files, const struct file_probe *probe)
{
	return files->sites[probe->site].actions & DECLARED_BEGINS;
}

/* No wait may begin before its end can be seen. */
static struct error *arm(struct probed_files *files, struct probed_program *program)
{
	for (int pass = 0; pass < 2; pass++) {
		array_for_each(probe, &program->probes) {
			struct uprobe_place place = { program->fd, probe->offset,
						      probe->semaphore };
			int fd;

			if (begins(files, probe) != pass || probe->fd >= 0 ||
			    is_too_fast(files, probe))
				continue;
			TRY(program_for_site(files, probe->site, &fd));
			TRY(program_attach_uprobe(fd, place, files->has_cookies ? probe->site : 0,
						  &probe->fd));
		}
	}
	return NULL;
}

static void disarm(struct probed_files *files, struct probed_program *program, bool only_too_fast)
{
	for (int pass = 0; pass < 2; pass++)
		array_for_each(probe, &program->probes)
			if (probe->fd >= 0 && begins(files, probe) != pass &&
			    (!only_too_fast || is_too_fast(files, probe)))
				uprobe_guard_close(files->guard, take_fd(probe->fd));
}

/* While a process is stuck it tries again and again; other failures are final. */
static void try_to_arm(struct probed_files *files, struct probed_program *program)
{
	struct error *err = uprobe_guard_check(files->guard, program->fd);

	program->armed = !err;
	err = err ?: arm(files, program);
	program->next_try_ns = clock_now_ns() + RETRY_NS;
	if (!err)
		return;
	disarm(files, program, false);
	probed_files_remark(files, program->types, "the waits of %s (%s)", program->name,
			    err->message);
	error_free(err);
}

void probed_files_remove(struct probed_files *files, struct probed_program *program)
{
	disarm(files, program, false);
	array_keep_if(each, &files->programs, *each != program);
	close(program->fd);
	array_free(&program->probes);
	free(program->name);
	free(program);
}

static bool has_changed(const struct probed_program *program)
{
	struct file_identity now;

	return (program->leased && fcntl(program->fd, F_GETLEASE) != F_RDLCK) ||
	       !file_identity_of(program->fd, &now) ||
	       memcmp(&now, &program->identity, sizeof(now)) != 0;
}

bool probed_files_tend(struct probed_files *files)
{
	bool changed = false;

	for (size_t i = files->programs.count; i--;) {
		struct probed_program *program = files->programs.items[i];

		if (has_changed(program)) {
			if (!program->found)
				probed_files_remark(files, program->types,
						    "the waits of %s after it was overwritten",
						    program->name);
			probed_files_remove(files, program);
			changed = true;
		} else if (!program->armed && clock_now_ns() >= program->next_try_ns) {
			try_to_arm(files, program);
		} else {
			disarm(files, program, true);
		}
	}
	return changed;
}

void probed_files_remove_all(struct probed_files *files)
{
	while (files->programs.count)
		probed_files_remove(files, files->programs.items[0]);
}

void probed_files_free(struct probed_files *files)
{
	probed_files_remove_all(files);
	array_for_each(remark, &files->remarks)
		free(remark->text);
	array_free(&files->remarks);
	array_free(&files->programs);
	map_free(&files->site_ids);
	map_free_values(&files->copies);
}
