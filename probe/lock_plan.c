#include "probe/lock_plan.h"

#include <ctype.h>
#include <string.h>

#include "locks/calls.h"
#include "locks/frame_roles.h"
#include "symbols/kernel/kernel.h"

/* In vmlinux, an unlock in another function is looked for this near: about one source file. */
#define NEIGHBOURHOOD (64U << 10)
#define NO_PROBE SIZE_MAX
#define INLINE_HINT "`lprobe contention` counts their waits"

/* One set while it is being planned. */
struct request {
	struct plan *plan;
	struct target *target;
	const struct spec *spec;
	const struct lock_labels *labels;
	const char *text;
	char *stem; /* of the names of the set and its events */
	struct probe_list probes;
	struct strings unmeasured;
	struct error *first_refusal;
	size_t sites, inline_sites;
};

/* The part of it that is in one image. */
struct part {
	struct request *request;
	struct image *image;
	struct lock_finder *finder;
	ARRAY(const struct lock_use *) wanted;
	struct map chosen;    /* the uses that were considered, by their pointers */
	struct map locations; /* of the probes, by struct probe_key */
};

struct probe_key {
	uint64_t link_address, is_return;
};

static void request_free(struct request *request)
{
	probe_list_free(&request->probes);
	strings_free(&request->unmeasured);
	error_free(request->first_refusal);
	free(request->stem);
}

static void part_free(struct part *part)
{
	lock_finder_free(part->finder);
	array_free(&part->wanted);
	map_free(&part->chosen);
	map_free(&part->locations);
}

static bool choose(struct part *part, const struct lock_use *use)
{
	uintptr_t key = (uintptr_t)use;

	return map_add(&part->chosen, &key, sizeof(key));
}

/* A lock call belongs to the line that says spin_lock(), not to the header that defines it. */
static void place_of_call(const struct part *part, struct site site, struct place *place)
{
	struct debuginfo *info = image_debuginfo(part->image);
	_array_ struct source_frames frames = {};

	place_at(part->image, site, place);
	if (info)
		debuginfo_frames_at(info, site, &frames);
	array_for_each(frame, &frames) {
		place->inlined = frame + 1 < frames.items + frames.count;
		place->function = frame->function ?: place->function;
		place->file = frame->file;
		place->line = frame->line;
		if (!part->request->labels->is_wrapper(frame->function, frame->file))
			break;
	}
}

static const char *lock_name(const struct part *part, const struct lock_use *use)
{
	const struct lock_labels *labels = part->request->labels;

	return use->callee ? labels->name(labels->context, part->image, use->site) : NULL;
}

static void refuse(struct part *part, const struct place *place, struct error *err)
{
	struct request *request = part->request;

	plan_skip(request->plan, place, err->message);
	error_keep_first(&request->first_refusal, err);
}

/* The probe stays where it is until the next one is made. */
static struct error *make_probe(struct part *part, const struct place *place, enum lock_role role,
				struct probe **made)
{
	struct probe_key key = { site_link(place->site).value, role == LOCK_ROLE_RETURN };
	_cleanup_(probe_free) struct probe probe = {};
	struct reach reach;

	TRY(probe_for_place(part->request->target, place, key.is_return, &probe, &reach));
	if (reach.uncertain)
		return error_failed("%s cannot be told from its twins", place->symbol->name);
	probe.call_entry = false;
	probe.lock = (struct lock_probe){ role, .type = WAIT_TYPE_COUNT };
	*map_slot(&part->locations, &key, sizeof(key)) = probe.location;
	*made = array_push(&part->request->probes, probe_take(&probe));
	return NULL;
}

static struct error *check_use(const struct part *part, const struct lock_use *use)
{
	struct place function;

	place_of_symbol(part->image, use->function, &function);
	if (image_kind(part->image) == IMAGE_VMLINUX &&
	    is_probe_machinery(use->function->name, function.file))
		return error_hint(
			error_failed(
				"%s is part of locking or probing itself, where a probe could recurse or deadlock",
				use->function->name),
			"probe the code that calls it; `lprobe contention` shows every lock's waits");
	return use->conditional ? error_failed("it reaches %s by a conditional jump", use->callee)
				: NULL;
}

static void describe_use(const struct part *part, const struct lock_use *use, struct probe *probe)
{
	struct module *module = image_module(part->image);
	struct address address = { use->displacement };

	if (!use->base) {
		if (!module || !module_address_of(module, use->variable, &address))
			address.value = 0;
		probe->survives_reload = false;
	}
	probe->lock = (struct lock_probe){
		.role = probe->lock.role,
		.action = use->what->action,
		.type = use->what->type,
		.mode = use->what->mode,
		.call = xstrdup(use->callee),
		.name = xstrdup(lock_name(part, use)),
		.base = xstrdup(use->base),
		.offset = address.value,
		.tail = use->tail,
		.escapes = use->escapes,
	};
}

/* Returns the probe's index in the request, or NO_PROBE if the place was refused. */
static size_t add_use(struct part *part, const struct lock_use *use, bool followed)
{
	enum lock_role role = use->what->action == LOCK_RELEASE ? LOCK_ROLE_UNLOCK
			      : followed			? LOCK_ROLE_RELOCK
								: LOCK_ROLE_LOCK;
	struct probe *probe = NULL;
	struct place place;
	struct error *err = check_use(part, use);

	place_of_call(part, use->site, &place);
	err = err ?: make_probe(part, &place, role, &probe);
	if (err) {
		if (followed)
			error_ignore(err);
		else
			refuse(part, &place, err);
		return NO_PROBE;
	}
	describe_use(part, use, probe);
	probe->lock.followed = followed;
	return probe - part->request->probes.items;
}

static struct error *add_end(struct part *part, const struct place *place, bool is_return,
			     struct strings *ends)
{
	struct probe_key key = { site_link(place->site).value, is_return };
	struct probe *probe;

	if (!map_find(&part->locations, &key, sizeof(key)))
		TRY(make_probe(part, place, is_return ? LOCK_ROLE_RETURN : LOCK_ROLE_LOCKED,
			       &probe));
	strings_add(ends, map_get(&part->locations, &key, sizeof(key)));
	return NULL;
}

static struct error *add_ends(struct part *part, const struct lock_use *use, struct strings *ends)
{
	struct place call, end;

	place_of_call(part, use->site, &call);
	if (use->tail) {
		place_of_symbol(part->image, use->function, &end);
		return add_end(part, &end, true, ends);
	}
	if (!use->landing_count)
		return error_failed("the instruction after it can have no probe");
	for (size_t i = 0; i < use->landing_count; i++) {
		place_at(part->image, use->landings[i], &end);
		end.function = call.function;
		end.file = call.file;
		end.line = call.line;
		end.inlined = call.inlined;
		TRY(add_end(part, &end, false, ends));
	}
	return NULL;
}

static void finish_site(struct part *part, const struct lock_use *use, size_t probe)
{
	struct strings ends = {};
	struct error *err = add_ends(part, use, &ends);
	_free_ char *reason = NULL;
	struct place place;

	part->request->sites++;
	if (!err) {
		part->request->probes.items[probe].lock.ends = ends;
		return;
	}
	strings_free(&ends);
	reason = xasprintf("its waits and holds cannot be timed: %s", err->message);
	error_free(err);
	place_of_call(part, use->site, &place);
	plan_skip(part->request->plan, &place, reason)->partly = true;
}

static bool is_function(const struct symbol *symbol)
{
	return symbol->kind == SYMBOL_FUNCTION && symbol->site.section->executable;
}

/* The lock is still held when its function returns, so other functions' calls must be seen too. */
static void follow_elsewhere(struct part *part, const struct lock_use *acquire)
{
	uint64_t at = site_link(acquire->function->site).value;
	const char *name = lock_name(part, acquire);

	array_for_each(symbol, image_symbol_array(part->image)) {
		if ((image_kind(part->image) == IMAGE_VMLINUX &&
		     site_link(symbol->site).value - at + NEIGHBOURHOOD > 2ULL * NEIGHBOURHOOD) ||
		    !is_function(symbol) || symbol_role(symbol->name) == ROLE_COLD)
			continue;
		array_for_each(use, &lock_finder_read(part->finder, symbol)->uses)
			if (use->what->action <= LOCK_RELEASE &&
			    lock_function_pairs(acquire->what, use->what) &&
			    locks_may_be_same(name, lock_name(part, use)) && choose(part, use))
				add_use(part, use, true);
	}
}

/* An inlined copy's unlock may be in the function around it. */
static void follow_nearby(struct part *part, const struct lock_use *acquire)
{
	array_for_each(use, &lock_finder_read(part->finder, acquire->function)->uses)
		array_for_each(release, &acquire->releases)
			if (site_equal(use->site, *release) && choose(part, use))
				add_use(part, use, true);
}

static void plan_wanted(struct part *part, bool whole)
{
	_free_ size_t *sites = xcalloc(part->wanted.count, sizeof(*sites));

	for (size_t i = 0; i < part->wanted.count; i++) {
		sites[i] = add_use(part, part->wanted.items[i], false);
		if (part->wanted.items[i]->what->action == LOCK_RELEASE)
			sites[i] = NO_PROBE;
	}
	for (size_t i = 0; !whole && i < part->wanted.count; i++) {
		if (sites[i] != NO_PROBE)
			follow_nearby(part, part->wanted.items[i]);
		if (sites[i] != NO_PROBE && part->wanted.items[i]->escapes)
			follow_elsewhere(part, part->wanted.items[i]);
	}
	/* Last, since a call's probe also serves as the end of the call before it. */
	for (size_t i = 0; i < part->wanted.count; i++)
		if (sites[i] != NO_PROBE)
			finish_site(part, part->wanted.items[i], sites[i]);
}

/* With @copy, only the calls in that inlined copy. */
static const struct lock_findings *want_function(struct part *part, const struct symbol *function,
						 Dwarf_Die *copy)
{
	const struct lock_findings *findings = lock_finder_read(part->finder, function);
	struct place place;

	if (!findings->complete && map_add(&part->chosen, &function->site, sizeof(struct site))) {
		place_of_symbol(part->image, function, &place);
		refuse(part, &place,
		       error_hint(error_failed("not all of the code of %s can be read",
					       function->name),
				  "name the module's file with -m, or install its debug file"));
	}
	array_for_each(use, &findings->uses) {
		if (copy && dwarf_haspc(copy, site_link(use->site).value) != 1)
			continue;
		if (use->what->action == LOCK_UNMEASURED)
			strings_add_once(&part->request->unmeasured, use->callee);
		else if (use->what->action == LOCK_SLOW_PATH)
			part->request->inline_sites += choose(part, use);
		else if (choose(part, use))
			array_push(&part->wanted, use);
	}
	return findings;
}

static void want_everything(struct part *part)
{
	_cleanup_(map_free) struct map covered = {};

	/* Pieces that no function claims come second. */
	for (int cold = 0; cold <= 1; cold++) {
		array_for_each(symbol, image_symbol_array(part->image)) {
			const struct lock_findings *findings;

			if (!is_function(symbol) ||
			    (symbol_role(symbol->name) == ROLE_COLD) != cold ||
			    map_find(&covered, &symbol->site, sizeof(struct site)))
				continue;
			findings = want_function(part, symbol, NULL);
			array_for_each(piece, &findings->parts)
				map_add(&covered, &(*piece)->site, sizeof(struct site));
		}
	}
}

/* With no @places, all of the image. */
static void plan_image(struct request *request, struct image *image,
		       const struct place_list *places)
{
	_cleanup_(part_free) struct part part = { request, image,
						  .finder = lock_finder_new(image) };

	if (!places)
		want_everything(&part);
	for (size_t i = 0; places && i < places->count; i++) {
		struct place *place = &places->items[i];

		if (place->image == image)
			want_function(&part, function_owner(image, place->symbol),
				      place->inlined && place->scope.addr ? &place->scope : NULL);
	}
	plan_wanted(&part, !places);
}

/* "xfs_i*" gives xfs_iall, and "fs/namei.c" namei_c. */
static char *stem_for(const struct spec *spec)
{
	const char *name = str_equal(spec->function, "*") ? path_base(spec->file) : spec->function;
	struct text stem = {};

	for (const char *at = spec->event ?: name; *at; at++)
		if (*at == '*')
			text_add(&stem, "all");
		else
			text_add_bytes(&stem, isalnum((unsigned char)*at) ? at : "_", 1);
	return text_take(&stem);
}

static struct error *plan_images(struct request *request)
{
	const struct spec *spec = request->spec;
	_array_ struct image_list images = {};
	_array_ struct place_list places = {};
	_cleanup_(map_free) struct map done = {};

	if (str_equal(spec->function, "*") && !spec->file) {
		request->target->ops->images(request->target, spec, &images);
		if (images.count != 1 || image_kind(images.items[0]) != IMAGE_MODULE)
			return error_hint(error_usage("the whole kernel has too many"),
					  "name a function or a source file, or a module with -m");
		request->stem = xstrdup(spec->event ?: image_name(images.items[0]));
		plan_image(request, images.items[0], NULL);
		return NULL;
	}
	TRY(target_find(request->target, &(struct lookup){ spec, false, 0 }, &places));
	request->stem = stem_for(spec);
	array_for_each(place, &places)
		if (map_add(&done, &(uintptr_t){ (uintptr_t)place->image }, sizeof(uintptr_t)))
			plan_image(request, place->image, &places);
	return NULL;
}

static void add_to_plan(struct request *request)
{
	static const char *const suffixes[LOCK_ROLE_COUNT] = {
		[LOCK_ROLE_LOCK] = "__lock",
		[LOCK_ROLE_LOCKED] = "__locked",
		[LOCK_ROLE_RETURN] = "__locked_return",
		[LOCK_ROLE_UNLOCK] = "__unlock",
		[LOCK_ROLE_RELOCK] = "__relock",
	};
	const struct spec *spec = request->spec;
	const char *options = request->target->options;

	plan_begin_request(request->plan);
	for (enum lock_role role = LOCK_ROLE_NONE + 1; role < LOCK_ROLE_COUNT; role++) {
		_free_ char *name = event_name_from(request->stem, suffixes[role]);

		array_for_each(probe, &request->probes) {
			if (probe->lock.role != role)
				continue;
			probe->set = event_name_from(request->stem, spec->event ? "" : "__locks");
			probe->spec = xstrdup(request->text);
			probe->target = xasprintf("%s%s--locks", options ?: "", options ? " " : "");
			plan_add_probe(request->plan, spec->group, name, spec->event, probe);
		}
	}
}

static struct error *plan_request(struct request *request)
{
	const struct spec *spec = request->spec;
	size_t limit = request->plan->limit ?: PLACE_LIMIT;
	_free_ char *unmeasured = NULL, *inlined = NULL;

	if (request->target->kind != KPROBE)
		return error_hint(error_usage("--locks is for the kernel and its modules"),
				  "`lprobe contention --user` measures the locks of programs");
	if (!spec->function || spec->has_line || spec->has_offset || spec->is_return ||
	    spec->provider || spec->arguments.count)
		return error_usage(
			"--locks takes a function, a glob or a source file, and no more");
	TRY(plan_images(request));
	inlined = xasprintf(
		"spinlocks or rwlocks inline, in %zu place%s, where no probe can time a hold",
		request->inline_sites, request->inline_sites == 1 ? "" : "s");
	if (request->unmeasured.count) {
		unmeasured = strings_join(&request->unmeasured, ", ");
		array_push(&request->plan->warnings,
			   xasprintf("These calls get no hold times: %s.", unmeasured));
	}
	if (request->inline_sites && !request->sites)
		return error_hint(error_failed("it takes %s", inlined), INLINE_HINT);
	if (request->inline_sites)
		array_push(&request->plan->warnings,
			   xasprintf("%s also takes %s; " INLINE_HINT ".", request->stem, inlined));
	if (!request->sites)
		return take(request->first_refusal)
			       ?: error_hint(
					  error_new(ERROR_NOT_FOUND,
						    "it takes no spinlock, rwlock, mutex or rwsem"),
					  "the functions that it calls are not searched: name them too");
	if (request->probes.count > limit)
		return too_many_places(limit);
	add_to_plan(request);
	return NULL;
}

/* NAME=FILE is short for NAME=*@FILE. */
static char *spec_text(const char *text)
{
	const char *name = strchr(text, '=') ? strchr(text, '=') + 1 : text;

	if (strchr(name, '@') || !looks_like_source_file(name))
		return xstrdup(text);
	return xasprintf("%.*s*@%s", (int)(name - text), text, name);
}

struct error *plan_add_locks(struct plan *plan, struct target *target, const char *text,
			     const struct lock_labels *labels)
{
	_free_ char *full = spec_text(text);
	_spec_ struct spec spec = {};
	_cleanup_(request_free) struct request request = { plan,   target, &spec,
							   labels, text,   .stem = NULL };
	struct error *err;

	TRY(spec_parse(full, &spec));
	err = plan_request(&request);
	return err ? error_wrap(err, "cannot probe the locks of %s",
				str_equal(text, "*") ? target->name : text)
		   : NULL;
}
