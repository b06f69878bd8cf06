#include "symbols/elf/debuginfod.h"

#include <dlfcn.h>
#include <string.h>

#include "util/file.h"
#include "util/log.h"

/* The client brings curl and TLS with it, which would slow every start: load it when asked. */
char *debuginfod_download(const char *build_id)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	void (*end)(void *) = library ? dlsym(library, "debuginfod_end") : NULL;
	int (*find)(void *, const char *, int, char **) =
		library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
	void *client = begin && end && find ? begin() : NULL;
	char *path = NULL;

	if (client) {
		_close_ int fd = find(client, build_id, 0, &path);

		if (fd < 0)
			log_debug("debuginfod has no %s: %s", build_id, strerror(-fd));
		end(client);
	} else {
		log_warning("DEBUGINFOD_URLS is set, but libdebuginfod is not installed");
	}
	if (library)
		dlclose(library);
	return path;
}
