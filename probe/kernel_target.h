/* The kernel as a target: the running one with its modules, one of those, or just a file. */
#pragma once

#include "probe/target.h"
#include "symbols/kernel/kernel.h"
#include "tracefs/kprobes.h"

enum kernel_need {
	NEED_FILE,    /* any file will do */
	NEED_PLAN,    /* a file that is given by its path will do; a module's name must be this
			 machine's */
	NEED_RUNNING, /* or a module that is yet to be loaded */
};

/* @module is a name, the path of a file, or NULL for the whole kernel. */
struct error *kernel_target_new(const char *module, const struct search_paths *paths,
				enum kernel_need need, struct target **made);
/* The same for any kernel, which it takes over. It does not consult tracefs. */
struct error *kernel_target_for(struct kernel *kernel, const char *module,
				const struct search_paths *paths, enum kernel_need need,
				struct target **made);

/* The kernel of such a target, with all that it has read. */
struct kernel *kernel_of_target(struct target *target);

/* The rest is for the files that make up this target. */
struct kernel_target {
	struct target target;
	struct kernel *kernel;
	struct module *only;	 /* the one module that it is about, or NULL */
	char *module_file;	 /* the whole path of the file given for it, or NULL */
	struct image *offline;	 /* a file that is not what runs here, or NULL */
	bool awaited;		 /* that file is a module that may yet be loaded here */
	struct tracefs *tracefs; /* NULL if it cannot be used */
	struct kprobe_limits limits;
	struct ksym_list rust; /* the modules' Rust symbols */
	bool blacklist_read, traceable_read, rust_listed;
	bool placing;		 /* the kernel will have the last word */
	int arguments_at_return; /* -1 until it is known */
};

struct error *kernel_refusal(struct target *base, const struct place *place, bool is_return);
struct error *kernel_locate(struct target *base, const struct place *place, struct probe *probe,
			    struct reach *reach);
struct error *kernel_fetch_static(struct target *target, const struct place *place,
				  struct site site, bool address_only, struct probe *probe,
				  char **fetch);
