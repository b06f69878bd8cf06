#include "symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "util/decompress.h"
#include "util/file.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif
/* What a file may always unpack to. More needs a header that asks for it, and the memory. */
#define UNPACKED_ALLOWANCE (512UL << 20)
#define ZLIB_BEST_RATIO 1032
#define ZSTD_BEST_RATIO 32768
#define SECTION_COUNT_LIMIT (1UL << 20)

char *hex_string(const void *bytes, size_t size)
{
	struct text hex = {};

	for (size_t i = 0; i < size; i++)
		text_printf(&hex, "%02x", ((const uint8_t *)bytes)[i]);
	return text_take(&hex);
}

char *notes_build_id(const void *notes, size_t size)
{
	const uint8_t *bytes = notes;
	Elf64_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= size;) {
		size_t name = at + sizeof(note), content;

		memcpy(&note, bytes + at, sizeof(note));
		content = name + roundup((size_t)note.n_namesz, 4);
		if (content + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && note.n_descsz >= 2 &&
		    note.n_descsz <= 64 && !memcmp(bytes + name, "GNU", 4))
			return hex_string(bytes + content, note.n_descsz);
		at = content + roundup((size_t)note.n_descsz, 4);
	}
	return NULL;
}

static bool holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

static struct error *cut_off(const char *what)
{
	return error_failed("it is cut off or damaged: %s lies beyond its end", what);
}

/* libelf takes a file whose section table is missing for one without sections, so look first. */
static struct error *check_header(struct elf_file *file)
{
	Elf64_Ehdr *header = &file->header;
	Elf64_Shdr first;

	if (file->size < SELFMAG || memcmp(file->bytes, ELFMAG, SELFMAG) != 0)
		return error_failed("it is not an ELF file");
	if (file->size < sizeof(*header))
		return cut_off("its header");
	memcpy(header, file->bytes, sizeof(*header));
	file->arch = arch_of(header->e_machine);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    !file->arch)
		return error_new(ERROR_UNSUPPORTED, "it is for another processor than %s",
				 ARCH_NAMES);
	if (!header->e_shoff)
		return error_new(ERROR_UNSUPPORTED, "it has no section table");
	if (!holds(file, header->e_shoff, sizeof(first)))
		return cut_off("its section table");
	memcpy(&first, file->bytes + header->e_shoff, sizeof(first));
	file->section_count = header->e_shnum ?: first.sh_size;
	if (file->section_count > SECTION_COUNT_LIMIT)
		return error_failed("it has more sections than the limit of %lu",
				    SECTION_COUNT_LIMIT);
	if (!holds(file, header->e_shoff, file->section_count * sizeof(first)))
		return cut_off("its section table");
	if (header->e_shoff % 8 || header->e_phoff % 8)
		return error_failed("it is damaged: its tables are misaligned");
	return NULL;
}

static struct error *check_sections(struct elf_file *file)
{
	const void *id;
	ssize_t id_size;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header))
			return error_failed("it is damaged: %s", elf_errmsg(-1));
		if (header.sh_type != SHT_NOBITS && !holds(file, header.sh_offset, header.sh_size))
			return cut_off("a section");
	}
	id_size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (id_size >= 2 && id_size <= 64)
		file->build_id = hex_string(id, id_size);
	return NULL;
}

static void release_bytes(struct elf_file *file)
{
	if (file->mapped)
		munmap(file->bytes, file->size);
	else
		free(file->bytes);
	file->mapped = false;
}

/* The machine may be in trouble already, so a quarter of its available memory is left alone. */
static struct error *check_memory(const char *what, uint64_t size)
{
	_text_ struct text facts = {};
	const char *available;
	uint64_t spare;

	error_ignore(file_read("/proc/meminfo", &facts));
	available = strstr(text_string(&facts), "MemAvailable:");
	spare = available ? strtoull(strchr(available, ':') + 1, NULL, 10) / 4 * 3 * 1024
			  : UNPACKED_ALLOWANCE;
	if (size <= spare)
		return NULL;
	return error_hint(error_failed("%s unpacks to %" PRIu64 " MiB, and only %" PRIu64
				       " MiB of memory can be spared",
				       what, size >> 20, spare >> 20),
			  "a file that is not compressed is read in place: unpack it, and run "
			  "objcopy --decompress-debug-sections on it");
}

/* The section table comes last, or nearly, so the ELF header tells how large the file is. */
static struct error *unpack_file(struct elf_file *file)
{
	_text_ struct text plain = {};
	Elf64_Ehdr header = {};
	size_t limit = UNPACKED_ALLOWANCE;

	error_free(decompress(file->bytes, file->size, sizeof(header), &plain));
	memcpy(&header, text_string(&plain), MIN(plain.length, sizeof(header)));
	if (plain.length >= SELFMAG && memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return error_failed("what it unpacks to is not an ELF file");
	if (header.e_shoff > limit / 2) {
		TRY(check_memory("it", header.e_shoff));
		limit += header.e_shoff;
	}
	text_free(&plain);
	TRY(decompress(file->bytes, file->size, limit, &plain));
	release_bytes(file);
	file->size = plain.length;
	file->bytes = (uint8_t *)text_take(&plain);
	return NULL;
}

static struct error *load(struct elf_file *file)
{
	if (compression_of(file->bytes, file->size))
		TRY(unpack_file(file));
	TRY(check_header(file));
	elf_version(EV_CURRENT);
	file->elf = elf_memory((char *)file->bytes, file->size);
	if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
		return error_failed("it is damaged: its header makes no sense");
	return check_sections(file);
}

static struct error *adopt(const struct elf_file *content, const char *name, struct elf_file **file)
{
	_cleanup_(elf_file_closep) struct elf_file *opened = xmemdup(content, sizeof(*content));
	struct error *err;

	opened->path = xstrdup(name);
	err = load(opened);
	if (err)
		return error_wrap(err, "cannot use %s", name);
	*file = take(opened);
	return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **file)
{
	return elf_file_open_as(path, path, file);
}

struct error *elf_file_open_as(const char *access_path, const char *path, struct elf_file **file)
{
	/* Without O_NONBLOCK, opening a named pipe would hang. */
	_close_ int fd = open(access_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct elf_file content = { .mapped = true };
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return error_errno(errno, "cannot open %s", path);
	if (!S_ISREG(status.st_mode) || !status.st_size)
		return error_failed("cannot use %s: it is %s", path,
				    S_ISREG(status.st_mode) ? "empty" : "not a regular file");
	content.size = status.st_size;
	content.bytes = mmap(NULL, content.size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_NORESERVE, fd, 0);
	if (content.bytes == MAP_FAILED)
		return error_errno(errno, "cannot map %s", path);
	return adopt(&content, path, file);
}

struct error *elf_file_from_memory(const char *name, const void *bytes, size_t size,
				   struct elf_file **file)
{
	return adopt(&(struct elf_file){ .bytes = xmemdup(bytes, size), .size = size }, name, file);
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	release_bytes(file);
	array_for_each(buffer, &file->buffers)
		free(*buffer);
	array_free(&file->buffers);
	free(file->build_id);
	free(file->path);
	free(file);
}

const char *elf_data_string(const Elf_Data *data, size_t offset)
{
	const char *text = data ? data->d_buf : NULL;

	if (!text || offset >= data->d_size)
		return NULL;
	if (text[data->d_size - 1] && !memchr(text + offset, 0, MIN(data->d_size - offset, 4096)))
		return NULL;
	return text + offset;
}

const char *elf_file_section_name(struct elf_file *file, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return "";
	return elf_data_string(elf_getdata(elf_getscn(file->elf, names), NULL), header->sh_name)
		       ?: "";
}

Elf_Scn *elf_file_section(struct elf_file *file, const char *name)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    header.sh_size && str_equal(elf_file_section_name(file, &header), name))
			return section;
	}
	return NULL;
}

Elf_Data *elf_file_data(struct elf_file *file, const char *name)
{
	Elf_Data *data = elf_getdata(elf_file_section(file, name), NULL);

	return data && data->d_buf ? data : NULL;
}

Elf_Data *elf_file_debug_data(struct elf_file *file, const char *name)
{
	_free_ char *older = xasprintf(".z%s", name + 1);

	return elf_file_data(file, name) ?: elf_file_data(file, older);
}

bool elf_file_has_dwarf(struct elf_file *file)
{
	return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

/* elfutils reads zstd only from 0.189 on. */
static bool inflate_zstd(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header, size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	void *plain = *array_push(&file->buffers, xcalloc(1, size));

	if (!data ||
	    ZSTD_decompress(plain, size, file->bytes + header->sh_offset + sizeof(Elf64_Chdr),
			    header->sh_size - sizeof(Elf64_Chdr)) != size)
		return false;
	data->d_buf = plain;
	data->d_size = size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~SHF_COMPRESSED;
	return gelf_update_shdr(section, header);
}

/* The size in the header of a .zdebug section, the older form. 0 if there is none. */
static uint64_t gnu_inflated_size(Elf_Scn *section)
{
	const Elf_Data *data = elf_getdata(section, NULL);
	uint64_t size;

	if (!data || !data->d_buf || data->d_size < 12 || memcmp(data->d_buf, "ZLIB", 4) != 0)
		return 0;
	memcpy(&size, (const char *)data->d_buf + 4, sizeof(size));
	return be64toh(size);
}

struct error *elf_file_inflate(struct elf_file *file, Elf_Scn *section)
{
	GElf_Chdr packing = {};
	GElf_Shdr header;
	const char *name;
	bool done;

	if (!gelf_getshdr(section, &header))
		return NULL;
	name = elf_file_section_name(file, &header);
	if (!(header.sh_flags & SHF_COMPRESSED)) {
		packing.ch_size = str_starts(name, ".zdebug") ? gnu_inflated_size(section) : 0;
		if (!packing.ch_size)
			return NULL;
	} else if (!gelf_getchdr(section, &packing)) {
		return error_failed("%s is damaged: %s", name, elf_errmsg(-1));
	}
	if (packing.ch_size /
		    (packing.ch_type == ELFCOMPRESS_ZSTD ? ZSTD_BEST_RATIO : ZLIB_BEST_RATIO) >
	    header.sh_size)
		return error_failed("%s is damaged: it cannot unpack to the size that it states",
				    name);
	file->inflated += packing.ch_size;
	if (file->inflated > UNPACKED_ALLOWANCE)
		TRY(check_memory(name, packing.ch_size));
	if (!(header.sh_flags & SHF_COMPRESSED))
		done = elf_compress_gnu(section, 0, 0) >= 0;
	else if (packing.ch_type == ELFCOMPRESS_ZSTD)
		done = inflate_zstd(file, section, &header, packing.ch_size);
	else
		done = elf_compress(section, 0, 0) >= 0;
	return done ? NULL : error_failed("%s is damaged: it cannot be unpacked", name);
}
