/* The kernel's memory, which /proc/kcore presents as an ELF core file. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "symbols/kernel/kernel_private.h"

struct kcore {
	int fd;
	ARRAY_OF(GElf_Phdr);
};

struct kcore *kcore_open(const char *path)
{
	_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct kcore *kcore;
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	kcore = xcalloc(1, sizeof(*kcore));
	for (size_t i = 0; i < header.e_phnum; i++) {
		off_t at = (off_t)(header.e_phoff + i * sizeof(segment));

		if (pread(fd, &segment, sizeof(segment), at) == sizeof(segment) &&
		    segment.p_type == PT_LOAD)
			array_push(kcore, segment);
	}
	kcore->fd = take_fd(fd);
	return kcore;
}

size_t kcore_read(const struct kcore *kcore, struct address address, void *into, size_t size)
{
	array_for_each(segment, kcore) {
		uint64_t offset = address.value - segment->p_vaddr;
		ssize_t got;

		if (offset >= segment->p_filesz)
			continue;
		got = pread(kcore->fd, into, MIN(size, segment->p_filesz - offset),
			    (off_t)(segment->p_offset + offset));
		return MAX(got, 0);
	}
	return 0;
}

void kcore_close(struct kcore *kcore)
{
	if (!kcore)
		return;
	close(kcore->fd);
	free(kcore->items);
	free(kcore);
}
