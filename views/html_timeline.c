/* The page's timeline: the worst locks' waiting, stacked, and beneath it the worst single waits. */
#include <math.h>
#include <sys/param.h>

#include "recording/timeline.h"
#include "util/format.h"
#include "views/html.h"
#include "views/table.h"

/* Each has a colour in html.css; one more is for all the rest. */
#define LAYERS 6
#define WIDTH 1000.0
#define HEIGHT 100.0
#define LANES 4
#define LANE_HEIGHT 5.0
#define WAITS_MARKED 32

struct chart {
	const struct recording *recording;
	size_t steps, layers;
	double tasks[REC_TIMELINE_STEPS][LAYERS + 1]; /* how many waited, on average */
	double most, length_ns;
};

static void measure(struct chart *chart)
{
	const struct recording *recording = chart->recording;

	for (size_t step = 0; step < chart->steps; step++) {
		double span = fmax((double)timeline_span_ns(recording, step, step + 1),
				   (double)recording->timeline_step_ns / 2);
		double sum = 0;

		for (size_t i = 0; i < recording->locks.count; i++) {
			double tasks = (double)timeline_at(recording->locks.items[i], step) / span;

			chart->tasks[step][MIN(i, LAYERS)] += tasks;
			sum += tasks;
		}
		chart->most = fmax(chart->most, sum);
	}
	chart->layers = MIN(recording->locks.count, LAYERS + 1);
	chart->length_ns = (double)timeline_span_ns(recording, 0, chart->steps);
}

static const char *layer_name(const struct chart *chart, size_t layer)
{
	return layer < LAYERS ? chart->recording->locks.items[layer]->id.name : "all other locks";
}

static double x_of(const struct chart *chart, double time_ns)
{
	return WIDTH * fmin(1, fmax(0, time_ns / chart->length_ns));
}

static void open_rect(struct text *out, const struct chart *chart, double from_ns, double length_ns,
		      double y, double height)
{
	double x = x_of(chart, from_ns);

	text_printf(out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"", x, y,
		    fmax(1, x_of(chart, from_ns + length_ns) - x), height);
}

static void add_step(struct text *out, const struct chart *chart, size_t step)
{
	const struct recording *recording = chart->recording;
	uint64_t from_ns = timeline_span_ns(recording, 0, step);
	_free_ char *moment = table_moment(recording, timeline_shift(0, from_ns, false));
	double top = HEIGHT;

	for (size_t layer = 0; layer < chart->layers; layer++) {
		double tasks = chart->tasks[step][layer], height = HEIGHT * tasks / chart->most;

		top -= height;
		if (height < 0.1)
			continue;
		open_rect(out, chart, (double)from_ns,
			  (double)timeline_span_ns(recording, step, step + 1), top, height);
		text_printf(out, " class=\"layer%zu\"><title>%s: %.2f waiting for ", layer, moment,
			    tasks);
		html_add_name(out, layer_name(chart, layer));
		text_add(out, "</title></rect>");
	}
}

/* Each takes the first lane that is free for its time. */
static void add_worst(struct text *out, const struct chart *chart)
{
	const struct rec_worst *waits = chart->recording->worst.items;
	size_t count = MIN(chart->recording->worst.count, WAITS_MARKED), lanes[WAITS_MARKED];

	for (size_t i = 0; i < count; i++) {
		_free_ char *task = task_label(&waits[i].task);
		_free_ char *because =
			cause_label(&waits[i].cause, 1, stack_place(waits[i].cause.stack));
		_free_ char *title =
			xasprintf("%s, %s on %s: %s", format_time(waits[i].wait_ns).text, task,
				  waits[i].lock ?: "a lock", because);
		unsigned int taken = 0;

		for (size_t j = 0; j < i; j++)
			if (waits[j].start_ns <
				    timeline_shift(waits[i].start_ns, waits[i].wait_ns, false) &&
			    waits[i].start_ns <
				    timeline_shift(waits[j].start_ns, waits[j].wait_ns, false))
				taken |= 1U << lanes[j];
		lanes[i] = MIN(__builtin_ctz(~taken), LANES);
		if (lanes[i] == LANES)
			continue;
		open_rect(out, chart, (double)waits[i].start_ns, (double)waits[i].wait_ns,
			  HEIGHT + 3 + LANE_HEIGHT * (double)lanes[i], LANE_HEIGHT - 1.5);
		text_add(out, " class=\"worst\"><title>");
		html_add_name(out, title);
		text_add(out, "</title></rect>");
	}
}

static void add_axis(struct text *out, const struct chart *chart)
{
	text_add(out, "<div class=\"axis\">");
	for (int quarter = 0; quarter <= 4; quarter++) {
		uint64_t time_ns =
			timeline_span_ns(chart->recording, 0, chart->steps) / 4 * quarter;
		_free_ char *moment =
			table_moment(chart->recording, timeline_shift(0, time_ns, false));

		text_printf(out, "<span>%s</span>", moment);
	}
	text_add(out, "</div>\n");
}

static void add_legend(struct text *out, const struct chart *chart)
{
	text_add(out, "<div class=\"legend\">");
	for (size_t layer = 0; layer < chart->layers; layer++) {
		text_printf(out, "<span class=\"layer%zu\">", layer);
		html_add_name(out, layer_name(chart, layer));
		text_add(out, "</span>");
	}
	if (chart->recording->worst.count)
		text_add(out, "<span class=\"worst\">the longest waits</span>");
	text_add(out, "</div>");
}

void html_add_timeline(struct text *out, const struct recording *recording)
{
	_free_ struct chart *chart = xcalloc(1, sizeof(*chart));

	chart->recording = recording;
	chart->steps = timeline_steps(recording);
	measure(chart);
	if (!(chart->most > 0))
		return;
	text_printf(out,
		    "<section id=\"timeline\"><h2>When <i>tasks waiting, up to %.*f</i></h2>\n"
		    "<svg viewBox=\"0 0 %.0f %.0f\" preserveAspectRatio=\"none\">",
		    chart->most < 1 ? 3 : 1, chart->most, WIDTH,
		    HEIGHT + (recording->worst.count ? 3 + LANES * LANE_HEIGHT : 0));
	for (size_t step = 0; step < chart->steps; step++)
		add_step(out, chart, step);
	add_worst(out, chart);
	text_add(out, "</svg>\n");
	add_axis(out, chart);
	add_legend(out, chart);
	text_add(out, "</section>\n");
}
