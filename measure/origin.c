/* Describes the machine that a recording is being made on. */
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "recording/file.h"
#include "recording/timeline.h"
#include "symbols/elf/elf_file.h"
#include "util/clock.h"
#include "util/file.h"

static const char *kernel_build_id(struct recording *recording)
{
	_text_ struct text notes = {};
	_free_ char *id = NULL;

	if (!error_ignore(file_read("/sys/kernel/notes", &notes)))
		id = notes_build_id(notes.data, notes.length);
	return recording_text(recording, id);
}

/* A script given to `sh -c` can pass the limit on a string. A byte can take six in JSON. */
static const char *command_word(struct recording *recording, const char *word)
{
	const int most = RECORDING_MAX_TEXT / 8;
	_free_ char *cut = strlen(word) > (size_t)most ? xasprintf("%.*s...", most, word) : NULL;

	return recording_text(recording, cut ?: word);
}

void recording_set_origin(struct recording *recording, uint64_t start_ns, uint64_t end_ns,
			  char *const *argv)
{
	struct rec_origin *origin = &recording->origin;
	struct utsname system;
	struct timespec now;
	uint64_t started_ns;

	if (!uname(&system)) {
		origin->host = recording_text(recording, system.nodename);
		origin->release = recording_text(recording, system.release);
		origin->arch = recording_text(recording, system.machine);
	}
	clock_gettime(CLOCK_REALTIME, &now);
	started_ns = now.tv_sec * NS_PER_S + now.tv_nsec - (clock_now_ns() - start_ns);
	timeline_set_start(recording, (int64_t)(started_ns / NS_PER_MS));
	origin->build_id = kernel_build_id(recording);
	origin->cpus = sysconf(_SC_NPROCESSORS_ONLN);
	origin->duration_ns = end_ns - start_ns;
	origin->tool_version = LPROBE_VERSION;
	origin->command.count = 0;
	for (; argv && *argv; argv++)
		array_push(&origin->command, command_word(recording, *argv));
}
