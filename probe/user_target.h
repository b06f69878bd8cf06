/* A program, a library, or all that a process has loaded, as a target. */
#pragma once

#include "probe/target.h"
#include "probe/user_file.h"
#include "symbols/user/program.h"
#include "symbols/user/usdt.h"
#include "util/map.h"

/* @name is a path or a bare name. With a @pid it may be NULL, for every file of that process. */
struct error *user_target_new(const char *name, pid_t pid, const struct search_paths *paths,
			      struct target **made);

/* The rest is for the files that make up this target. */
struct binary {
	struct user_file file;
	struct image *image;
	char *fingerprint;
	bool is_go, throws;
	struct exported_list exports;
	struct marker_list markers;
	struct map made_symbols; /* by link address, for code that the file has no name for */
};

struct user_target {
	struct target target;
	struct search_paths paths;
	char *root;
	ARRAY(struct binary) binaries;
	struct marker_arguments marker_arguments; /* of the place that was last located */
	struct strings said;			  /* the notes that the user has had */
};

struct binary *user_binary_of(struct target *target, const struct image *image);
/* The function at @site; if the file names none, one called @name that starts there. */
const struct symbol *binary_symbol_at(struct binary *binary, struct site site, const char *name);
/* Tells the user, once. */
_printf_(2, 3) void user_note(struct target *target, const char *format, ...);

struct error *user_find(struct target *base, const struct lookup *lookup,
			struct place_list *places);
struct error *user_refusal(struct target *target, const struct place *place, bool is_return);
struct error *user_locate(struct target *target, const struct place *place, struct probe *probe,
			  struct reach *reach);
struct error *user_fetch_static(struct target *target, const struct place *place, struct site site,
				bool address_only, struct probe *probe, char **fetch);

struct error *user_find_markers(struct target *base, const struct spec *spec,
				struct place_list *places);
/* NULL unless the place was found as a marker. */
const struct marker *user_marker_at(struct binary *binary, const struct place *place);
/* Adds the semaphore to the probe's location, and gives @reach the marker's arguments. */
struct error *user_locate_marker(struct target *target, const struct place *place,
				 struct probe *probe, struct reach *reach);
void marker_arguments_free(struct marker_arguments *arguments);
