#include "probe/probed_image.h"

struct error *probed_image_open(struct probed_image *opened, const struct probe *probe,
				const struct search_paths *paths)
{
	struct elf_file *elf;

	if (opened->image && opened->load_id == probe->load_id)
		return NULL;
	probed_image_close(opened);
	opened->load_id = probe->load_id;
	TRY(uprobe_open_file(probe, &opened->file));
	TRY(user_file_read(&opened->file, &elf));
	return image_from_file(elf, NULL, paths, &opened->image);
}

void probed_image_close(struct probed_image *opened)
{
	image_free(take(opened->image));
	user_file_close(&opened->file);
}
