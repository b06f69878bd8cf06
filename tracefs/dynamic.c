#include "tracefs/dynamic.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tracefs/settings.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/log.h"

/* The kernel cuts commands at one page, less two bytes. */
#define COMMAND_MAX 4093
/* Other tools may change the list between two reads of it. */
#define LISTING_TRIES 50

static const char *const kind_names[] = { [KPROBE] = "kprobe", [UPROBE] = "uprobe" };

struct error *dynamic_check(const struct tracefs *tracefs, enum probe_kind kind)
{
	if (tracefs_has(tracefs, "%s_events", kind_names[kind]))
		return kind == KPROBE ? switches_check() : NULL;
	return error_hint(error_new(ERROR_UNSUPPORTED,
				    "this kernel has no %ss: %s/%s_events does not exist",
				    kind_names[kind], tracefs_path(tracefs), kind_names[kind]),
			  "use one built with CONFIG_%cPROBE_EVENTS, and not locked down",
			  kind == KPROBE ? 'K' : 'U');
}

/*
 * The kernel hands the list out a page at a time, by position, so an entry can be missed while
 * another is being removed. The same list before and after the counts shows that none was.
 */
static struct error *list_kind(const struct tracefs *tracefs, enum probe_kind kind,
			       struct definition_list *list)
{
	const char *name = kind_names[kind];

	for (int tries = 1;; tries++) {
		_text_ struct text before = {}, profile = {}, after = {};
		_cleanup_(definitions_free) struct definition_list read = {};
		bool steady;

		TRY(tracefs_read(tracefs, &before, "%s_events", name));
		if (!before.length)
			return NULL;
		TRY(tracefs_read(tracefs, &profile, "%s_profile", name));
		TRY(tracefs_read(tracefs, &after, "%s_events", name));
		steady = str_equal(before.data, after.data);
		definitions_parse(kind, before.data, &read);
		if (definitions_add_counts(profile.data, &read, 0) && steady) {
			array_for_each(definition, &read)
				array_push(list, *definition);
			read.count = 0;
			return NULL;
		}
		if (tries == LISTING_TRIES)
			return error_hint(error_failed("the list of %ss keeps changing", name),
					  "try again when the other tool has finished");
		usleep(tries * 4000);
	}
}

struct error *dynamic_list(const struct tracefs *tracefs, struct definition_list *list)
{
	for (enum probe_kind kind = KPROBE; kind <= UPROBE; kind++)
		if (tracefs_has(tracefs, "%s_events", kind_names[kind]))
			TRY(list_kind(tracefs, kind, list));
	return NULL;
}

/* error_log is everybody's, and keeps only the last few entries: ours is the one with our text. */
static char *kernel_complaint(const struct tracefs *tracefs, const char *command)
{
	_text_ struct text log = {};
	const char *said = NULL, *found = NULL;

	error_ignore(tracefs_read(tracefs, &log, "error_log"));
	for (char *rest = log.data, *line; (line = next_line(&rest));) {
		const char *quoted = str_after(line, "  Command: ");

		if (strstr(line, " error: ") && line[0] == '[')
			said = strstr(line, " error: ") + strlen(" error: ");
		else if (quoted && strlen(quoted) > 8 && str_starts(command, quoted))
			found = said;
	}
	return xstrdup(found);
}

static struct error *send_command(const struct tracefs *tracefs, enum probe_kind kind,
				  const char *command)
{
	_free_ char *path = xasprintf("%s/%s_events", tracefs_path(tracefs), kind_names[kind]);
	_free_ char *line = xasprintf("%s\n", command), *complaint = NULL;
	_close_ int fd = -1;
	int failure;

	/* A newline would start a second command, and # a comment. */
	if (strpbrk(command, "\n\r#"))
		return error_failed("a tracefs command cannot hold a line end or #");
	if (strlen(command) > COMMAND_MAX)
		return error_failed("its definition is longer than the kernel's limit of %d bytes",
				    COMMAND_MAX);
	log_debug("%s: %s", path, command);
	fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC); /* O_TRUNC would delete everybody's */
	if (fd < 0)
		return tracefs_explain_denial(error_errno(errno, "cannot open %s", path));
	if (write(fd, line, strlen(line)) >= 0)
		return NULL;
	failure = errno;
	complaint = command[0] == '-' ? NULL : kernel_complaint(tracefs, command);
	return tracefs_explain_denial(
		complaint ? error_errno(failure, "the kernel refused it (%s)", complaint)
			  : error_errno(failure, "the kernel refused it"));
}

struct error *dynamic_define(const struct tracefs *tracefs, enum probe_kind kind, const char *line)
{
	return interrupt_check() ?: send_command(tracefs, kind, line);
}

struct error *dynamic_remove(const struct tracefs *tracefs, enum probe_kind kind, const char *group,
			     const char *name, const char *location)
{
	_free_ char *command =
		xasprintf("-:%s/%s%s%s", group, name, location ? " " : "", location ?: "");
	struct error *err;

	/* Without a group or a name, the kernel would remove all that match the other. */
	if (!*group || !*name)
		return error_failed("an event to remove needs both its group and its name");
	err = send_command(tracefs, kind, command);
	if (err && err->errnum == ENOENT)
		error_free(take(err));
	return err;
}
