#include "bpf/path_names.h"

#include <string.h>

#include "util/text.h"

char *path_names_text(const struct path_names *path)
{
	size_t length = path->length < sizeof(path->names) ? path->length : sizeof(path->names);
	_free_ char *below = xstrdup("");

	for (size_t at = 0, size; at < length; at += size + 1) {
		_free_ char *rest = take(below);

		size = strnlen(path->names + at, length - at);
		below = xasprintf("/%.*s%s", (int)size, path->names + at, rest);
	}
	/* A dentry that NFS has not yet connected to its directory is called "/". */
	if (path->end == PATH_ALONE)
		return below[0] && below[1] && below[1] != '/' ? xstrdup(below + 1) : NULL;
	if (path->end == PATH_CUT)
		return *below ? xasprintf("...%s", below) : NULL;
	return xstrdup(*below ? below : "/");
}
