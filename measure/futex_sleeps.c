#include "measure/futex_sleeps.h"

void futex_sleep_describe(struct session *session _unused_, const struct task_id *task _unused_,
			  const struct futex_call *call _unused_, uint32_t program _unused_,
			  struct row_info *info _unused_, uint64_t wait_ns _unused_)
{
}
