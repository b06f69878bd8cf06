#include "symbols/dwarf/preload.h"

#include <pthread.h>
#include <stdatomic.h>

#include "symbols/code/patched.h"
#include "symbols/dwarf/skim.h"

struct preload {
	pthread_t thread;
	struct elf_file *file;
	const struct search_paths *paths;
	struct image *image;
	atomic_bool cancelled, done;
};

static void *work(void *argument)
{
	struct preload *preload = argument;
	struct debuginfo *info;
	struct site start = {};
	Dwarf_Aranges *ranges;

	if (error_ignore(image_from_file(preload->file, NULL, preload->paths, &preload->image)))
		return NULL;
	/* A companion may have to be downloaded, which only a real need should set off. */
	info = elf_file_section(preload->file, ".gnu_debugaltlink")
		       ? NULL
		       : image_debuginfo(preload->image);
	if (info)
		skim_unit_headers(info, &preload->cancelled);
	if (preload->cancelled)
		return NULL;
	if (info)
		dwarf_getaranges(debuginfo_dwarf(info), &ranges, NULL);
	image_patches_site(preload->image, start);
	preload->done = true;
	return NULL;
}

struct preload *preload_start(struct elf_file *file, const struct search_paths *paths)
{
	_free_ struct preload *preload = xcalloc(1, sizeof(*preload));

	preload->file = file;
	preload->paths = paths;
	if (!pthread_create(&preload->thread, NULL, work, preload))
		return take(preload);
	elf_file_close(file);
	return NULL;
}

bool preload_is_done(const struct preload *preload)
{
	return preload && preload->done;
}

struct image *preload_finish(struct preload *preload)
{
	_free_ struct preload *finished = preload;

	if (!finished)
		return NULL;
	pthread_join(finished->thread, NULL);
	return finished->image;
}

void preload_cancel(struct preload *preload)
{
	if (preload)
		preload->cancelled = true;
	image_free(preload_finish(preload));
}
