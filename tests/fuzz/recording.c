/* Reads a recording, and takes what is accepted through one of the things that can be done to it.
 */
#include "recording/accumulate.h"
#include "recording/file.h"
#include "recording/filter.h"
#include "recording/json_write.h"
#include "recording/merge.h"
#include "tests/fuzz/target.h"
#include "views/view.h"

/* What lprobe writes, it must read again. */
static struct recording *read_back(const struct recording *recording)
{
	struct recording *copy = NULL;
	_text_ struct text file = {};

	format_json(recording, &file);
	require(!refused(recording_parse(file.data, file.length, &copy)));
	require(copy->total.total_ns == recording->total.total_ns);
	return copy;
}

static struct recording *transform(const struct recording *recording, uint64_t choice,
				   enum group_by by)
{
	static const char *const values[FILTER_BY_KEYS] = { "200",   "201",  "1",    "/web",
							    "rwsem", "*[3]", "do_*", "x*" };
	struct recording *same[] = { (struct recording *)recording, (struct recording *)recording };
	_cleanup_(narrowing_free) struct narrowing narrowing = {};
	size_t key = choice / 4 % FILTER_BY_KEYS;
	struct recording *copy;

	switch (choice % 4) {
	case 0:
		return recording_merge(&(struct recording_list){ .items = same, .count = 2 });
	case 1:
		return choice & 4 ? recording_since(recording, recording)
				  : recording_continue(recording, recording);
	case 2:
		copy = recording_since(recording, NULL);
		strings_add(&narrowing.values[key], values[key]);
		refused(recording_apply_filter(&copy, &narrowing, by));
		return copy;
	default:
		return read_back(recording);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_recording_ struct recording *recording = NULL, *other = NULL;
	_cleanup_(diff_free) struct diff diff = {};
	uint64_t choice = hash_bytes(data, size);
	struct view view = {
		.format = (choice >> 8) % (VIEW_PROMETHEUS + 1),
		.by = (choice >> 16) % GROUP_BY_COUNT,
		.sort = (choice >> 24) % ROW_ORDER_COUNT,
		.limit = (choice >> 32) % 3,
		.histograms = choice >> 40 & 1,
		.stacks = choice >> 41 & 1,
	};
	_text_ struct text out = {};

	if (refused(recording_parse(data, size, &recording)))
		return 0;
	other = transform(recording, choice, view.by);
	recording_trim(other);
	view_render(recording, &view, &out);
	format_table(other, &view, &out);
	if (recording->origin.duration_ns && other->origin.duration_ns) {
		diff_compute(&diff, recording, other, view.by);
		diff_judge(&diff, 10, 0);
		diff_render(&diff, &view, &out);
	}
	for (size_t i = 0; i < out.length; i++)
		require((unsigned char)out.data[i] >= ' ' || out.data[i] == '\n' ||
			out.data[i] == '\t');
	return 0;
}
