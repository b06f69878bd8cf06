#include "views/view.h"

#include "recording/json_write.h"

const char *const view_format_names[] = { "table", "json",  "csv",	  "folded",
					  "html",  "trace", "prometheus", NULL };

void view_render(const struct recording *recording, const struct view *view, struct text *out)
{
	switch (view->format) {
	case VIEW_TABLE:
		format_table(recording, view, out);
		break;
	case VIEW_JSON:
		format_json(recording, out);
		break;
	case VIEW_CSV:
		format_csv(recording, view, out);
		break;
	case VIEW_FOLDED:
		format_folded(recording, view, out);
		break;
	case VIEW_HTML:
		format_html(recording, view, out);
		break;
	case VIEW_TRACE:
		format_trace(recording, out);
		break;
	case VIEW_PROMETHEUS:
		format_prometheus(recording, view, out);
		break;
	}
}
