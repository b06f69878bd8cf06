#include "cli/top_screen.h"

#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>

#define NCURSES_NOMACROS
#include <curses.h>

#include "cli/output.h"
#include "recording/cost.h"
#include "util/file.h"
#include "util/log.h"
#include "views/table.h"

#define ESCAPE 27
#define CONTROL_L 12
#define UNWRAPPED 4096
#define WORST_SHOWN 3
#define HELD_LOG_BYTES 65536

enum pane {
	PANE_LIST,
	PANE_DETAILS, /* of the selected row */
	PANE_REPORT,  /* stuck waits, probes, losses and notes */
	PANE_HELP,
};

struct top_screen {
	SCREEN *terminal;
	bool verbose;
	struct view view;
	const struct recording *recording;
	struct rows rows;
	enum pane pane;
	long selected, first_row, first_line;
	char *selected_key; /* keeps the selection on its row while the order changes */
};

static const char help[] =
	"Up, Down, j, k   move; also PgUp, PgDn, Home and End\n"
	"Enter, Right     open the row: all its callers, holders and causes\n"
	"Esc, Left        go back\n"
	"s                sort by wait, waits, max, avg, p50, p99 or name\n"
	"b, Tab           list by lock, caller, holder, task, cgroup, probe, cause,\n"
	"                 what, other or worst\n"
	"l, c, h          list by lock, by caller, by holder\n"
	"w, o             list why locks were held; where else tasks were blocked\n"
	"f                show or hide whole stacks in an open row\n"
	"i                deadlocks, stuck tasks, the worst waits, probes and notes\n"
	"p, Space         pause the display; measuring goes on\n"
	"t                the last ten seconds, or all since the start\n"
	"r                count again from now\n"
	"q                quit, and print the report\n";

/* The log has one sink, and a sink has no context. */
static struct text held_log;

static void hold_log(enum log_level level, const char *text)
{
	if (level != LOG_DEBUG && held_log.length < HELD_LOG_BYTES)
		text_printf(&held_log, "%s\n", text);
}

struct error *top_screen_open(const struct view *view, bool verbose, struct top_screen **screen)
{
	SCREEN *terminal;

	setlocale(LC_CTYPE, "");
	terminal = newterm(NULL, stdout, stdin) ?: newterm("vt100", stdout, stdin);
	if (!terminal)
		return error_hint(
			error_failed("this terminal (TERM=%s) is unknown", getenv("TERM") ?: ""),
			"install ncurses-base, or use lprobe contention");
	*screen = xcalloc(1, sizeof(**screen));
	**screen = (struct top_screen){ .terminal = terminal, .verbose = verbose, .view = *view };
	(*screen)->view.ascii = !str_equal(nl_langinfo(CODESET), "UTF-8");
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(50);
	curs_set(0);
	if (view->colour && start_color() == OK && use_default_colors() == OK)
		for (short colour = COLOR_RED; colour <= COLOR_CYAN; colour++)
			init_pair(colour, colour, -1);
	log_set_sink(hold_log);
	return NULL;
}

void top_screen_close(struct top_screen *screen)
{
	char *rest = held_log.data, *line;

	endwin();
	delscreen(screen->terminal);
	output_start(screen->verbose);
	while ((line = next_line(&rest)))
		log_note("%s", line);
	text_free(&held_log);
	rows_free(&screen->rows);
	free(screen->selected_key);
	free(screen);
}

static char *key_of(const struct rec_row *row)
{
	_free_ char *name = row->lock ? rec_name_without_indexes(row->label) : xstrdup(row->label);

	if (row->worst)
		return xasprintf("%s %llu", name, (unsigned long long)row->worst->wait_ns);
	return xasprintf("%s %s %u %d", name, row->lock ? row->lock->id.type ?: "" : "",
			 row->cause || row->other ? 0 : rec_stack_caller(row->stack)->line,
			 row->lock ? 0 : row->mode);
}

/* The selected row, or NULL if it has gone quiet. */
static const struct rec_row *selection(const struct top_screen *screen)
{
	const struct rec_row *row;
	_free_ char *key = NULL;

	if (screen->selected >= (long)screen->rows.count)
		return NULL;
	row = &screen->rows.items[screen->selected];
	key = key_of(row);
	return !screen->selected_key || str_equal(key, screen->selected_key) ? row : NULL;
}

static void select_row(struct top_screen *screen, long index)
{
	screen->selected = MAX(0, MIN(index, (long)screen->rows.count - 1));
	free(take(screen->selected_key));
	/* At the top of the list, the selection stays with whatever is worst. */
	if (screen->rows.count && (screen->selected || screen->pane == PANE_DETAILS))
		screen->selected_key = key_of(&screen->rows.items[screen->selected]);
}

void top_screen_show(struct top_screen *screen, const struct recording *recording)
{
	screen->recording = recording;
	rows_free(&screen->rows);
	rows_collect(&screen->rows, recording, NULL, rows_key(screen->view.by, false));
	rows_sort(&screen->rows, screen->view.sort);
	array_for_each(row, &screen->rows) {
		_free_ char *key = key_of(row);

		if (str_equal(key, screen->selected_key))
			screen->selected = row - screen->rows.items;
	}
	if (screen->pane == PANE_LIST)
		select_row(screen, screen->selected);
}

static void open_pane(struct top_screen *screen, enum pane pane)
{
	screen->pane = pane;
	screen->first_line = 0;
	select_row(screen, screen->selected);
}

static void regroup(struct top_screen *screen, enum group_by by, enum row_order sort)
{
	screen->view.by = by;
	screen->view.sort = sort;
	screen->pane = PANE_LIST;
	select_row(screen, 0);
	top_screen_show(screen, screen->recording);
}

static long distance_for(int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -LINES / 2;
	case KEY_NPAGE:
		return LINES / 2;
	case KEY_HOME:
		return INT32_MIN;
	case KEY_END:
		return INT32_MAX;
	default:
		return 0;
	}
}

static void handle_view_key(struct top_screen *screen, int key)
{
	struct view *view = &screen->view;

	switch (key) {
	case '\n':
	case KEY_ENTER:
	case KEY_RIGHT:
		if (screen->pane == PANE_LIST && screen->rows.count)
			open_pane(screen, PANE_DETAILS);
		break;
	case ESCAPE:
	case KEY_LEFT:
	case KEY_BACKSPACE:
		open_pane(screen, PANE_LIST);
		break;
	case '?':
		open_pane(screen, screen->pane == PANE_HELP ? PANE_LIST : PANE_HELP);
		break;
	case 'i':
		open_pane(screen, screen->pane == PANE_REPORT ? PANE_LIST : PANE_REPORT);
		break;
	case 's':
		regroup(screen, view->by, (view->sort + 1) % ROW_ORDER_COUNT);
		break;
	case 'b':
	case '\t':
		regroup(screen, (view->by + 1) % GROUP_BY_COUNT, view->sort);
		break;
	case 'l':
		regroup(screen, GROUP_BY_LOCK, view->sort);
		break;
	case 'c':
		regroup(screen, GROUP_BY_CALLER, view->sort);
		break;
	case 'h':
		regroup(screen, GROUP_BY_HOLDER, view->sort);
		break;
	case 'w':
		regroup(screen, GROUP_BY_CAUSE, view->sort);
		break;
	case 'o':
		regroup(screen, GROUP_BY_OTHER, view->sort);
		break;
	case 'f':
		view->stacks = !view->stacks;
		break;
	case CONTROL_L:
		clearok(curscr, true);
		break;
	default:
		if (screen->pane == PANE_LIST)
			select_row(screen, screen->selected + distance_for(key));
		else
			screen->first_line += distance_for(key);
	}
}

bool top_screen_read_keys(struct top_screen *screen, struct top_controls *controls)
{
	bool any = false;

	for (int key; (key = getch()) != ERR; any = true) {
		if (key == 'q' || key == 'Q')
			controls->quit = true;
		else if (key == 'p' || key == ' ')
			controls->paused = controls->live && !controls->paused;
		else if (key == 't')
			controls->since_start = !controls->since_start;
		else if (key == 'r')
			controls->reset = true;
		else
			handle_view_key(screen, key);
	}
	return any;
}

/* Turns one of the page's own colour codes into attributes, and returns what follows it. */
static const char *apply_code(const char *code, attr_t base)
{
	attr_t attributes = base;
	char *end;

	for (code++; *code && *code != 'm'; code = end) {
		long number = strtol(code + 1, &end, 10);

		if (number == 1 || number == 2)
			attributes |= number == 1 ? A_BOLD : A_DIM;
		else if (number > 30 && !base)
			attributes |= COLOR_PAIR((int)number - 30);
	}
	attrset((int)attributes);
	return code + (*code != '\0');
}

/* Draws one line of a page, cut at the screen's edge. */
static void draw_line(int y, const char *line, attr_t base)
{
	if (move(y, 0) == ERR)
		return;
	attrset((int)base);
	mvhline(y, 0, ' ' | base, COLS);
	while (*line && getcury(stdscr) == y && getcurx(stdscr) < COLS - 1) {
		size_t length = utf8_length(line) ?: 1;

		if (*line == ESCAPE) {
			line = apply_code(line, base);
		} else {
			addnstr(line, (int)length);
			line += length;
		}
	}
	attrset(A_NORMAL);
}

static long count_lines(const struct text *text)
{
	long count = 0;

	for (size_t i = 0; i < text->length; i++)
		count += text->data[i] == '\n';
	return count;
}

/* Draws a page from its line @first into the lines from @y to @end, empties it, and returns the
 * next line. */
static int draw_page(struct text_page *page, long first, int y, int end)
{
	char *rest = page->out->data, *line;

	while (y < end && (line = next_line(&rest)))
		if (first-- <= 0)
			draw_line(y++, line, A_NORMAL);
	text_free(page->out);
	page->column = 0;
	return y;
}

static void draw_rows(struct top_screen *screen, int y, int end)
{
	long room = MAX(1, end - y);

	screen->first_row = MAX(0, MIN(screen->first_row, (long)screen->rows.count - room));
	screen->first_row =
		MAX(MIN(screen->first_row, screen->selected), screen->selected - room + 1);
	for (long i = screen->first_row; i < (long)screen->rows.count && y < end; i++) {
		_text_ struct text line = {};
		struct text_page page = { &line, UNWRAPPED, screen->view.colour, 0 };

		table_put_row(&page, screen->recording, &screen->rows.items[i], COLS - 1);
		line.data[strcspn(line.data, "\n")] = '\0';
		draw_line(y++, line.data, i == screen->selected ? A_REVERSE : A_NORMAL);
	}
}

/* The list, and beneath it, if there is room, the first details of the selected row. */
static void draw_list(struct top_screen *screen, struct text_page *page, int y, int end)
{
	const struct view brief = { .limit = 1, .ascii = screen->view.ascii };
	const struct rec_row *row = selection(screen);
	int preview;

	table_put_deadlocks(page, screen->recording, &brief);
	table_put_stuck(page, screen->recording, &brief, STUCK_FIRST);
	table_put_verdict(page, screen->recording);
	y = draw_page(
		page, 0, y,
		MIN(end, y + MAX(0, (end - y) / (screen->recording->deadlocks.count ? 2 : 4))));
	if (!row) {
		table_put_nothing(page, screen->recording, &screen->view);
		page_gap(page);
		table_put_stuck(page, screen->recording, &brief, STUCK_LAST);
		page_gap(page);
		table_put_probes(page, screen->recording, &(struct view){});
		draw_page(page, 0, y, end);
		return;
	}
	table_put_heading(page, &screen->view);
	y = draw_page(page, 0, y, end);
	preview = end - y >= 11 ? MIN(18, (end - y) * 2 / 3) : 0;
	draw_rows(screen, y, end - preview);
	if (!preview)
		return;
	mvhline(end - preview, 0, '-' | A_DIM, COLS - 1);
	table_put_details(page, screen->recording, row, &brief);
	draw_page(page, 0, end - preview + 1, end);
}

static void put_pane(const struct top_screen *screen, struct text_page *page)
{
	const struct view full = { .histograms = true,
				   .stacks = screen->view.stacks,
				   .ascii = screen->view.ascii };
	const struct rec_row *row = selection(screen);

	if (screen->pane == PANE_HELP) {
		text_add(page->out, help);
	} else if (screen->pane == PANE_REPORT) {
		table_put_deadlocks(page, screen->recording, &full);
		table_put_stuck(page, screen->recording, &full, STUCK_FIRST);
		page_gap(page);
		table_put_worst(page, screen->recording, WORST_SHOWN);
		page_gap(page);
		table_put_stuck(page, screen->recording, &full, STUCK_LAST);
		page_gap(page);
		table_put_probes(page, screen->recording, &(struct view){});
		page_gap(page);
		table_put_footer(page, screen->recording);
	} else if (row) {
		table_put_heading(page, &screen->view);
		table_put_row(page, screen->recording, row, 0);
		page_end_line(page);
		table_put_details(page, screen->recording, row, &full);
	} else {
		text_add(page->out, "This row has had no waits in this time.\n");
	}
}

static void draw_status(const struct top_screen *screen, const struct top_controls *controls, int y)
{
	_text_ struct text line = {};

	text_printf(&line, "lprobe top   by %s   sort: %s", group_by_names[screen->view.by],
		    row_order_names[screen->view.sort]);
	if (controls->live)
		text_printf(&line, "   %s", controls->since_start ? "since the start" : "recent");
	if (controls->paused)
		text_add(&line, "   PAUSED");
	if (screen->recording->cost.known)
		text_printf(&line, "   cost %.1f%%",
			    100 * recording_cpu_share(screen->recording,
						      screen->recording->cost.cpu_ns));
	if (screen->recording->lost)
		text_printf(&line, "   lost %llu (i)", (unsigned long long)screen->recording->lost);
	draw_line(y, line.data, A_REVERSE);
}

void top_screen_draw(struct top_screen *screen, const struct top_controls *controls)
{
	_text_ struct text text = {};
	struct text_page page = { &text, MAX(COLS - 1, 79), screen->view.colour, 0 };
	int y = 1, end = LINES - 1;

	erase();
	draw_status(screen, controls, 0);
	if (LINES >= 12) {
		table_put_origin(&page, screen->recording, STYLE_HEADING);
		table_put_headline(&page, screen->recording);
		y = draw_page(&page, 0, y, 7);
		y = MAX(y, 4) + 1;
	}
	if (screen->pane == PANE_LIST) {
		draw_list(screen, &page, y, end);
	} else {
		put_pane(screen, &page);
		screen->first_line =
			MAX(0, MIN(screen->first_line, count_lines(&text) - (end - y)));
		draw_page(&page, screen->first_line, y, end);
	}
	draw_line(
		end,
		screen->pane == PANE_LIST
			? "q quit  Enter open  s sort  b by  w why  o other  p pause  i notes  ? help"
			: "q quit  Esc back  Up/Down scroll  f stacks  p pause  t total  ? help",
		A_REVERSE);
	refresh();
}
