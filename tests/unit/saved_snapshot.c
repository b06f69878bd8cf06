/*
 * From a snapshot to names, callers and holders, with no kernel. The snapshot is of the waits in
 * tests/kmod/naming, whose key has the answers. All that it needs of the kernel that it was taken
 * on is in tests/fixtures/snapshot.tar.xz; tests/fixtures/save-snapshot makes that anew, by running
 * this program with --save in a guest. Members are saved by name, so structs may change their
 * layout.
 */
#include "tests/unit/testing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "measure/source.h"
#include "util/file.h"
#include "util/json.h"

#define PAGE_BYTES 4096

static bool saving;

/* These copy to @json while saving, and else from it. */
#define copy_number(json, entry, member)                          \
	(saving ? json_set_number(json, #member, (entry)->member) \
		: (void)((entry)->member = json_get_number(json, #member)))
#define copy_text(json, entry, member)                                           \
	(saving ? json_set_string(json, #member, (entry)->member)                \
		: (void)snprintf((entry)->member, sizeof((entry)->member), "%s", \
				 json_get_string(json, #member)))

static void copy_row(struct json_object *json, struct snapshot_row *entry)
{
	copy_number(json, entry, id);
	copy_number(json, &entry->row, first_lock);
	copy_number(json, &entry->row, key.where);
	copy_number(json, &entry->row, key.stack);
	copy_number(json, &entry->row, key.origin);
	copy_number(json, &entry->row, key.class);
	copy_number(json, &entry->row, key.mode);
	copy_number(json, &entry->row, waits.total_ns);
	if (saving) {
		json_set_string(json, "type", wait_type_name(entry->row.key.type));
		json_set_number(json, "count", timing_count(&entry->row.waits));
	} else {
		entry->row.key.type = wait_type_named(json_get_string(json, "type"));
		entry->row.waits.buckets[0] = json_get_number(json, "count");
	}
}

static void copy_share(struct json_object *json, struct snapshot_share *entry)
{
	static const char *const tables[TABLE_COUNT] = {
		[TABLE_INSTANCES] = "instances",
		[TABLE_TASKS] = "tasks",
		[TABLE_CGROUPS] = "cgroups",
		[TABLE_HOLDERS] = "holders",
	};

	if (saving)
		json_set_string(json, "table", tables[entry->table]);
	for (enum table table = TABLE_INSTANCES; table < TABLE_COUNT; table++)
		if (str_equal(tables[table], json_get_string(json, "table")))
			entry->table = table;
	copy_number(json, &entry->share, id);
	copy_number(json, &entry->share, row);
	copy_number(json, &entry->share, stack);
	copy_number(json, &entry->share, waits);
	copy_number(json, &entry->share, wait_ns);
	copy_number(json, &entry->share, caused_waits);
	copy_number(json, &entry->share, caused_ns);
	copy_number(json, &entry->share, task.tid);
	copy_text(json, &entry->share, task.comm);
}

static void copy_cache(struct json_object *json, struct cache *cache)
{
	copy_number(json, cache, object_size);
	copy_text(json, cache, name);
}

static void copy_stack(struct json_object *json, struct stack *stack)
{
	struct json_object *frames =
		saving ? json_set_array(json, "frames") : json_get_array(json, "frames");

	copy_number(json, stack, count);
	for (size_t i = 0; i < stack->count && i < STACK_DEPTH; i++)
		if (saving)
			json_object_array_add(frames, json_object_new_uint64(stack->frames[i]));
		else
			stack->frames[i] =
				json_object_get_uint64(json_object_array_get_idx(frames, i));
}

static struct json_object *push_entry(struct json_object *array, const struct map_entry *entry)
{
	struct json_object *json = json_push_object(array);

	json_set_number(json, "id", *(const uint32_t *)entry->key);
	return json;
}

/* Prints the name of each function on @stack, and keeps the pages of the module's code. */
static void save_code(struct session *session, struct raw_stack stack)
{
	for (size_t i = 0; i < stack.count; i++) {
		struct code_symbol symbol =
			symbolizer_code(session->symbolizer, stack.frames[i] - 1, stack.epoch);
		uint64_t page = stack.frames[i] - stack.frames[i] % PAGE_BYTES;
		_free_ char *path = xasprintf("memory/%" PRIx64, page);
		_fclose_ FILE *file = str_equal(symbol.module, "naming") ? fopen(path, "we") : NULL;
		char bytes[PAGE_BYTES];

		if (symbol.name)
			puts(symbol.name);
		if (file && symbolizer_read(session->symbolizer, page, bytes, sizeof(bytes)))
			fwrite(bytes, 1, sizeof(bytes), file);
	}
}

static int save(void)
{
	_cleanup_(session_options_free) struct session_options options = {};
	_cleanup_(session_closep) struct session *session = NULL;
	_close_ int contend = open("/sys/module/naming/parameters/contend", O_WRONLY);
	_json_ struct json_object *json = json_object_new_object();
	struct json_object *rows = json_set_array(json, "rows"),
			   *shares = json_set_array(json, "shares");
	struct json_object *stacks = json_set_array(json, "stacks"),
			   *caches = json_set_array(json, "caches");

	saving = true;
	strings_add(&options.filters.types, "mutex");
	strings_add(&options.filters.types, "rwsem");
	assert_ok(session_open(&options, &session));
	assert_ok(session_start(session));
	assert_int_equal(write(contend, "1", 1), 1);
	session_stop(session);
	array_for_each(row, &session->last.rows)
		copy_row(json_push_object(rows), row);
	array_for_each(share, &session->last.shares)
		copy_share(json_push_object(shares), share);
	map_for_each(entry, &session->last.caches)
		copy_cache(push_entry(caches, entry), entry->value);
	map_for_each(entry, &session->last.stacks) {
		copy_stack(push_entry(stacks, entry), entry->value);
		save_code(session, stack_frames(entry->value));
	}
	return json_object_to_file("snapshot.json", json) != 0;
}

static void *new_entry(struct map *entries, struct json_object *json, size_t size)
{
	uint32_t id = json_get_number(json, "id");

	return *map_slot(entries, &id, sizeof(id)) = xcalloc(1, size);
}

/* NULL after the last. */
static struct json_object *saved(struct json_object *json, const char *key, size_t index)
{
	return json_object_array_get_idx(json_get_array(json, key), index);
}

static void load(const char *root, struct snapshot *snapshot)
{
	_free_ char *path = xasprintf("%s/snapshot.json", root);
	_json_ struct json_object *json = json_object_from_file(path);
	struct json_object *item;

	assert_non_null(json);
	for (size_t i = 0; (item = saved(json, "rows", i)); i++)
		copy_row(item, array_push(&snapshot->rows, (struct snapshot_row){}));
	for (size_t i = 0; (item = saved(json, "shares", i)); i++)
		copy_share(item, array_push(&snapshot->shares, (struct snapshot_share){}));
	for (size_t i = 0; (item = saved(json, "caches", i)); i++)
		copy_cache(item, new_entry(&snapshot->caches, item, sizeof(struct cache)));
	for (size_t i = 0; (item = saved(json, "stacks", i)); i++)
		copy_stack(item, new_entry(&snapshot->stacks, item, sizeof(struct stack)));
}

static bool read_saved(void *root, uint64_t address, void *into, size_t size)
{
	_free_ char *path =
		xasprintf("%s/memory/%" PRIx64, (char *)root, address - address % PAGE_BYTES);
	_close_ int fd = open(path, O_RDONLY);
	ssize_t got = pread(fd, into, size, (off_t)(address % PAGE_BYTES));

	return got == (ssize_t)size ||
	       (got > 0 && read_saved(root, address + got, (char *)into + got, size - got));
}

static void no_programs(_unused_ struct program_code_list *programs)
{
}

static bool wants_all(_unused_ void *data, _unused_ const struct row_info *info)
{
	return true;
}

static char *saved_root(void)
{
	return xasprintf("%s/fixtures/snapshot", getenv("BUILD") ?: "build");
}

static struct recording *analyse(struct snapshot *snapshot)
{
	static const struct analysis_ops ops = { .wants_row = wants_all };
	_free_ char *root = saved_root();
	struct search_paths paths = { .symfs = root };
	struct analysis analysis = {
		symbolizer_new((struct kernel_reader){ root, read_saved, no_programs, root },
			       &paths),
		.ops = &ops,
	};
	struct record_job job = { &analysis, snapshot, .recording = recording_new() };

	load(root, snapshot);
	symbolizer_start(analysis.symbolizer, &snapshot->modules);
	analysis_update(&analysis, snapshot);
	record_rows(&job);
	record_holders(&job);
	recording_finish(job.recording);
	map_free_values(&job.rows);
	analysis_forget(&analysis);
	symbolizer_free(analysis.symbolizer);
	return job.recording;
}

/* The one lock that @function waited for. */
static const struct rec_lock *lock_of(const struct recording *recording, const char *function)
{
	const struct rec_lock *found = NULL;

	array_for_each(lock, &recording->locks)
		array_for_each(path, &(*lock)->paths) {
			if (!str_equal(rec_stack_caller((*path)->stack)->function, function))
				continue;
			assert_true(!found || found == *lock);
			found = *lock;
		}
	if (!found)
		fail_msg("no wait has the caller %s", function);
	return found;
}

/* Calls @check with each line of the key: a function, the name of its lock, and the rung. */
static void check_key(struct snapshot *snapshot,
		      void (*check)(const struct recording *, char *const *))
{
	_recording_ struct recording *recording = analyse(snapshot);
	_free_ char *root = saved_root(), *path = xasprintf("%s/naming.key", root);
	_text_ struct text key = {};
	size_t checked = 0;

	assert_ok(file_read(path, &key));
	for (char *rest = key.data, *line; (line = next_line(&rest));) {
		_strings_ struct strings words = {};

		strings_split(&words, line, "\t");
		/* Where a per-CPU variable lies is known only from /proc/kcore. */
		if (words.count < 3 || str_equal(words.items[0], "visit_percpu"))
			continue;
		check(recording, words.items);
		checked++;
	}
	assert_true(checked >= 20);
	snapshot_free(snapshot);
}

static void check_name(const struct recording *recording, char *const *answer)
{
	const struct rec_lock *lock = lock_of(recording, answer[0]);

	if (!str_equal(answer[1], "?"))
		assert_string_equal(lock->id.name, answer[1]);
	assert_string_equal(lock->id.named_by, answer[2]);
}

TEST(each_lock_has_its_name_in_the_source)
{
	check_key(&(struct snapshot){}, check_name);
}

static void check_holder(const struct recording *recording, char *const *answer)
{
	const struct rec_lock *lock = lock_of(recording, answer[0]);

	assert_int_not_equal(lock->holders.count, 0);
	array_for_each(holder, &lock->holders)
		assert_string_equal((*holder)->task.comm, "saved_snapshot");
}

TEST(each_lock_was_held_by_the_task_that_wrote_to_the_module)
{
	check_key(&(struct snapshot){}, check_holder);
}

static void check_no_variable(const struct recording *recording, char *const *answer)
{
	array_for_each(lock, &recording->locks) {
		assert_string_not_equal((*lock)->id.name, answer[1]);
		array_for_each(path, &(*lock)->paths)
			assert_false(
				str_equal(rec_stack_caller((*path)->stack)->function, answer[0]));
	}
}

/* Other code may have been at those addresses when the waits were counted. */
TEST(a_module_that_was_loaded_after_the_waits_names_nothing)
{
	struct snapshot snapshot = { .modules = { .epoch = 1, .events[1] = { 1, "naming" } } };

	check_key(&snapshot, check_no_variable);
}

TEST(another_module_that_was_loaded_changes_no_name)
{
	struct snapshot snapshot = { .modules = { .epoch = 1, .events[1] = { 1, "other" } } };

	check_key(&snapshot, check_name);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_lock_has_its_name_in_the_source),
		cmocka_unit_test(each_lock_was_held_by_the_task_that_wrote_to_the_module),
		cmocka_unit_test(a_module_that_was_loaded_after_the_waits_names_nothing),
		cmocka_unit_test(another_module_that_was_loaded_changes_no_name),
	};

	if (argc > 1 && str_equal(argv[1], "--save"))
		return save();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
