# The fixtures and the benchmark of the waits that fire no lock tracepoint.
HOOK_FIXTURES := $(addprefix $(BUILD)/fixtures/,file_lockers uncontended)
FIXTURES += $(HOOK_FIXTURES)

$(HOOK_FIXTURES): $(BUILD)/fixtures/%: tests/fixtures/%.c
	mkdir -p $(@D)
	$(CC) -O2 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -o $@ $<

.PHONY: bench-cost bench-uncontended
bench-cost: bench-uncontended
bench-uncontended: deps
	+$(SUBMAKE) all $(BUILD)/fixtures/uncontended
	bench/uncontended.sh $(BENCH_KERNELS)

.PHONY: hooks-packages
test-long: hooks-packages
hooks-packages: deps
	scripts/install-packages scripts/packages.d/hooks.extra
