/* Why BPF cannot be used here, and what would fix it. */
#pragma once

#include "util/error.h"

/* What can be told without trying: privileges, lockdown and BTF. */
struct error *check_bpf_usable(void);
_error_ struct error *explain_load_failure(int errnum);
