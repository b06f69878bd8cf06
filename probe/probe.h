/* A probe as plain data: one place of one event, whether planned, placed or somebody else's. */
#pragma once

#include "locks/functions.h"
#include "symbols/elf/address.h"
#include "tracefs/dynamic.h"
#include "util/json.h"

/* The group that marks a probe as lprobe's. */
#define PROBE_GROUP "lprobe"

enum probe_state {
	PROBE_PLANNED,
	PROBE_DORMANT, /* placed; nobody reads it */
	PROBE_ACTIVE,
	PROBE_STALE, /* its code is gone or has changed: never read it */
};

enum lock_role {
	LOCK_ROLE_NONE,	  /* it is in no --locks set */
	LOCK_ROLE_LOCK,	  /* a call that acquires a lock: a site */
	LOCK_ROLE_LOCKED, /* after such a call */
	LOCK_ROLE_RETURN, /* after such a tail call */
	LOCK_ROLE_UNLOCK,
	LOCK_ROLE_RELOCK, /* a lock call elsewhere, which shows that an unlock was not seen */
	LOCK_ROLE_COUNT,
};

/* What a probe is to its --locks set. One that only follows a call has no more than a role. */
struct lock_probe {
	enum lock_role role;
	enum lock_action action;
	enum wait_type type;
	enum wait_mode mode;
	char *call; /* the function that is called; NULL for an unlock that was compiled inline */
	char *name;
	/* The lock's address: a register, by its assembly name, or none; plus a number. */
	char *base;
	uint64_t offset;
	struct strings ends; /* the locations of the probes that follow the call */
	bool followed;	     /* it is outside the code that was asked for */
	bool tail, escapes;  /* as in struct lock_use */
};

/* How a uprobe's file is found again, and known to be the same. */
struct probed_file {
	char *fingerprint;
	uint64_t inode, overlay_birth, mount_namespace;
	/* If it was reached through a process. */
	char *process_path;
	uint64_t pid;
};

/* The strings are its own. What is unknown is NULL or 0. */
struct probe {
	char *group;
	char *event;
	char *family; /* for EVENT_1 and so on, which hold more copies of one SPEC: EVENT */
	enum probe_kind kind;
	bool is_return;
	unsigned int return_slots; /* the kernel's maxactive */
	char *location;		   /* as tracefs takes it */
	char *arguments;	   /* likewise; NULL if none */
	char *signed_fields; /* "NAME:BITS ...": bit fields, which the kernel reads without sign */
	char *text_fields;   /* "NAME:LENGTH ...": arrays of char, whose text ends with them */
	char *meanings;	     /* "NAME:MEANING ...": see probe/meaning.h */
	/* A return probe whose $argN this kernel cannot save. Whoever reads it does that. */
	bool saves_arguments;
	bool is_tracepoint; /* the kernel's own event: it has no location */

	char *spec;	/* what the user typed */
	char *target;	/* and for what, such as "-m xfs"; NULL for the whole kernel */
	char *function; /* the name in the source */
	char *module;
	char *module_file; /* the module's file, if it was given by its path */
	char *binary;
	uint64_t file_offset;
	char *symbol; /* the compiled function that holds the place */
	uint64_t offset;
	char *section;
	bool inlined;
	/* The first instruction of a function on which a return probe is safe: it has time inside.
	 */
	bool call_entry;
	char *file;
	int line;
	/* Of a kprobe's instruction: past the landing pad that a function may start with. */
	struct address address;

	char *build_id;	      /* of the module or binary when the probe was placed */
	uint64_t load_id;     /* module_load_id() then */
	bool survives_reload; /* nothing in its definition is a run-time address */
	bool awaits_module;   /* it was placed while its module was not loaded */

	/* A set of events that is listed and deleted as one, such as that of --locks; or NULL. */
	char *set;
	struct lock_probe lock;
	struct probed_file probed_file;

	bool own; /* lprobe placed it */
	enum probe_state state;
	char *stale_reason;
	uint64_t hits;
	uint64_t missed;
};

struct probe_list {
	ARRAY_OF(struct probe);
};

/* The line for tracefs, or NULL if the location is not known. The caller frees it. */
char *probe_definition(const struct probe *probe);
/* Its arguments, less those that tracefs cannot fetch there. The caller frees them. */
char *probe_defined_arguments(const struct probe *probe);
bool probe_same_event(const struct probe *a, const struct probe *b);
/* Replaces one of a probe's strings by a copy of @value. */
void probe_set_text(char **field, const char *value);
/* Moves a probe out of a guarded variable. */
struct probe probe_take(struct probe *probe);
struct probe probe_copy(const struct probe *probe);
void probe_free(struct probe *probe);
void probe_list_free(struct probe_list *list);
const char *probe_state_name(enum probe_state state);

/* The entry that `add --json` and `list --json` print. */
struct json_object *probe_to_json(const struct probe *probe);
/* The same with what only the notes need, and back. */
struct json_object *probe_to_note(const struct probe *probe);
bool probe_from_note(const struct json_object *note, struct probe *probe);
