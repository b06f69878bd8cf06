/* The probes placed with `add`. These are templates: see PATCH_SCOPE. */
#include "bpf/programs/patched.h"
#include "bpf/programs/waits.h"

/* The result is 1 for a probe event, or its other readers would lose the hit; 0 for fexit. */
SEC("kprobe")
int lp_scope_enter(struct pt_regs *registers)
{
	METERED(cpu);

	scope_enter(patched(PATCH_SCOPE), probed_address(registers), PT_REGS_SP(registers),
		    patched(PATCH_ACTION));
	return 1;
}

SEC("kprobe")
int lp_scope_exit(void *ctx __attribute__((unused)))
{
	METERED(cpu);

	scope_exit(patched(PATCH_SCOPE));
	return (int)patched(PATCH_RESULT);
}
