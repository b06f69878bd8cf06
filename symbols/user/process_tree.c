#include "symbols/user/process_tree.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "symbols/user/process.h"
#include "util/file.h"

#define COMM_LENGTH 15
#define PF_KTHREAD 0x00200000
#define NAMESAKES_SHOWN 8

pid_t process_parent(pid_t pid)
{
	_free_ char *path = xasprintf("/proc/%d/status", pid);
	_text_ struct text status = {};
	const char *line;

	error_ignore(file_read(path, &status));
	line = strstr(text_string(&status), "\nPPid:");
	return line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

/* Its flags are the seventh number after its name, which may hold anything. */
bool process_is_kernel_thread(pid_t pid)
{
	_free_ char *line = file_read_line("/proc/%d/stat", pid);
	_strings_ struct strings words = {};

	strings_split(&words, strrchr(line ?: "", ')') ?: "", " ");
	return words.count > 7 && strtoul(words.items[7], NULL, 10) & PF_KTHREAD;
}

/* The kernel keeps only the start of a long name. Its program, if it is named so, has the rest. */
static bool is_called(pid_t pid, const char *name)
{
	_free_ char *comm = file_read_line("/proc/%d/comm", pid), *link = NULL;
	char program[PATH_MAX + 1] = "";

	if (!comm || strncmp(comm, name, COMM_LENGTH) != 0 || !process_live_thread(pid))
		return false;
	if (strlen(name) <= COMM_LENGTH)
		return true;
	link = process_path(pid, "exe");
	return readlink(link, program, PATH_MAX) < 0 || !str_starts(path_base(program), comm) ||
	       str_starts(path_base(program), name);
}

static struct error *process_named(const char *name, pid_t *pid)
{
	_array_ struct pid_list all = {};
	_text_ struct text list = {};

	process_list(&all);
	array_keep_if(each, &all, *each != getpid() && is_called(*each, name));
	if (!all.count)
		return error_hint(
			error_usage("-p takes process ids or names, and no process is called %s",
				    name),
			"`ps -e` lists them");
	*pid = all.items[0];
	if (all.count == 1)
		return NULL;
	for (size_t i = 0; i < all.count && i < NAMESAKES_SHOWN; i++)
		text_printf(&list, "%s%d", i ? ", " : "", all.items[i]);
	return error_hint(error_failed("%zu processes are called %s: %s%s", all.count, name,
				       list.data, all.count > NAMESAKES_SHOWN ? " and more" : ""),
			  "give one by its number; --children takes in a parent's workers");
}

struct error *process_from_text(const char *text, pid_t *pid)
{
	uint64_t number;

	if (!parse_u64(text, 0, &number))
		return process_named(text, pid);
	if (number > INT32_MAX)
		return error_usage("-p: %s is no process id", text);
	*pid = (pid_t)number;
	return NULL;
}
