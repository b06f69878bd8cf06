#include "probe/kernel_target.h"

#include <string.h>

#include "probe/rust_names.h"
#include "symbols/kernel/livepatch.h"
#include "util/log.h"

/* Opening a module's file means unpacking it, so ask kallsyms first. */
static bool lists_function(struct module *module, const char *pattern)
{
	size_t prefix = strcspn(pattern, "*?[\\");
	const char *current = NULL;
	bool inside = false;

	if (!is_glob(pattern))
		return kallsyms_has_family(kernel_kallsyms(module_kernel(module)),
					   module_name(module), pattern);
	array_for_each(ksym, kernel_kallsyms(module_kernel(module))) {
		if (ksym->module != current)
			inside = str_equal(ksym->module, module_name(module));
		current = ksym->module;
		if (inside && !strncmp(ksym->name, pattern, prefix))
			return true;
	}
	return false;
}

static const struct ksym_list *rust_in_modules(struct kernel_target *target)
{
	if (!target->rust_listed)
		array_for_each(ksym, kernel_kallsyms(target->kernel))
			if (ksym->module && str_starts(ksym->name, "_R"))
				array_push(&target->rust, ksym);
	target->rust_listed = true;
	return &target->rust;
}

static void list_images(struct target *base, const struct spec *spec, struct image_list *images)
{
	struct kernel_target *target = (struct kernel_target *)base;
	_strings_ struct strings in_rust = {};

	if (target->offline || target->only) {
		array_push(images, target->offline ?: module_image(target->only));
		return;
	}
	if (spec && spec->function)
		array_for_each(ksym, rust_in_modules(target))
			if (rust_symbol_matches((*ksym)->name, spec->function))
				strings_add_once(&in_rust, (*ksym)->module);
	array_for_each(module, kernel_modules(target->kernel))
		if (!spec || !module_name(*module) || module_has_image(*module) ||
		    strings_contain(&in_rust, module_name(*module)) ||
		    module_has_debug_file(*module) ||
		    (spec->function && lists_function(*module, spec->function)))
			array_push(images, module_image(*module));
}

/* A live patch sends each call elsewhere from the first instruction, so the old body never runs. */
static void follow_patch(const struct spec *spec, struct place_list *places, size_t index)
{
	struct place *old = &places->items[index], body;
	struct module *module = image_module(old->image);
	_free_ char *reason = NULL;
	struct livepatch patch;

	if (!module || old->unwanted || !livepatch_find(module, old->symbol, &patch))
		return;
	reason =
		patch.body
			? xasprintf("%s is live-patched: %s:%s runs in its place",
				    old->symbol->name, module_name(patch.module), patch.body->name)
			: xasprintf("%s is live-patched by %s, in which its new body was not found",
				    old->symbol->name, module_name(patch.module));
	if (!patch.in_transition)
		old->unwanted = image_keep_text(old->image, reason);
	if (!patch.body || !place_is_call_entry(old) || spec->has_offset)
		return;
	log_note("%s, and is what is probed.%s", reason,
		 patch.in_transition ? " Some tasks still run the old body, which is probed too."
				     : "");
	place_of_symbol(module_image(patch.module), patch.body, &body);
	body.function = old->function;
	if (array_any(other, places,
		      other->image == body.image && site_equal(other->site, body.site)))
		return;
	if (patch.in_transition)
		array_push(places, body);
	else
		*old = body;
}

static struct error *find(struct target *base, const struct lookup *lookup,
			  struct place_list *places)
{
	size_t first = places->count;

	TRY(target_find_in_images(base, lookup, places));
	for (size_t i = first, end = places->count; !lookup->symbols_only && i < end; i++)
		follow_patch(lookup->spec, places, i);
	return NULL;
}

static void free_target(struct target *base)
{
	struct kernel_target *target = (struct kernel_target *)base;

	kprobe_limits_free(&target->limits);
	array_free(&target->rust);
	tracefs_close(target->tracefs);
	image_free(target->offline);
	free(target->module_file);
	kernel_free(target->kernel);
	free(target);
}

/* Uses a file as what is loaded if it is of that build, and otherwise on its own. */
static struct error *use_file(struct kernel_target *target, const char *path,
			      const struct search_paths *paths, enum image_kind kind,
			      enum kernel_need need)
{
	_cleanup_(image_freep) struct image *image = NULL;
	struct module *module;

	TRY(image_open(path, paths, &image));
	if (image_kind(image) != kind)
		return error_hint(
			error_failed("%s is not %s", path,
				     kind == IMAGE_MODULE ? "a kernel module" : "a vmlinux"),
			"-k takes a vmlinux, -m a module, and -x a program or library");
	module = kernel_module(target->kernel, kind == IMAGE_MODULE ? image_name(image) : NULL);
	target->awaited = need == NEED_RUNNING && !module;
	if (!module || (need != NEED_RUNNING &&
			(!image_build_id(image) ||
			 !str_equal(image_build_id(image), module_build_id(module))))) {
		target->offline = take(image);
		return NULL;
	}
	target->only = kind == IMAGE_MODULE ? module : NULL;
	return module_use_image(module, take(image));
}

static struct error *use_module(struct kernel_target *target, const char *name,
				const struct search_paths *paths, enum kernel_need need)
{
	if (strchr(name, '/') || str_ends(name, ".ko") || strstr(name, ".ko.")) {
		target->module_file = realpath(name, NULL);
		target_add_option(&target->target, "-m", target->module_file ?: name);
		return use_file(target, name, paths, IMAGE_MODULE, need);
	}
	target_add_option(&target->target, "-m", name);
	target->only = kernel_module(target->kernel, str_equal(name, "vmlinux") ? NULL : name);
	if (target->only)
		return NULL;
	target->awaited = need != NEED_FILE;
	return kernel_open_installed(target->kernel, name, &target->offline);
}

struct error *kernel_target_for(struct kernel *kernel, const char *module,
				const struct search_paths *paths, enum kernel_need need,
				struct target **made)
{
	static const struct target_ops ops = {
		list_images, find, kernel_refusal, kernel_locate, kernel_fetch_static, free_target,
	};
	struct kernel_target *target = xcalloc(1, sizeof(*target));
	_cleanup_(target_freep) struct target *base = &target->target;

	base->ops = &ops;
	base->kind = KPROBE;
	target->kernel = kernel;
	target->arguments_at_return = -1;
	target->placing = need == NEED_RUNNING;
	if (module)
		TRY(use_module(target, module, paths, need));
	else if (paths->vmlinux)
		TRY(use_file(target, paths->vmlinux, paths, IMAGE_VMLINUX, need));
	if (target->awaited && !image_build_id(target->offline))
		return error_hint(
			error_failed("module %s is not loaded, and has no build id to be known by",
				     image_name(target->offline)),
			"load it first");
	base->elsewhere = target->offline && !target->awaited;
	base->name = xstrdup(target->offline ? image_name(target->offline)
			     : target->only  ? module_name(target->only) ?: "vmlinux"
					     : "the kernel");
	*made = take(base);
	return NULL;
}

struct error *kernel_target_new(const char *module, const struct search_paths *paths,
				enum kernel_need need, struct target **made)
{
	TRY(kernel_target_for(kernel_new(paths), module, paths, need, made));
	if (!(*made)->elsewhere)
		error_ignore(tracefs_open(&((struct kernel_target *)*made)->tracefs));
	return NULL;
}

struct kernel *kernel_of_target(struct target *target)
{
	return ((struct kernel_target *)target)->kernel;
}
