# The fixtures and the benchmark of `lprobe contention`.
FIXTURES += $(BUILD)/fixtures/sleepers

$(BUILD)/fixtures/sleepers: tests/fixtures/sleepers.c
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra $(WERROR) -pthread -o $@ $<

# Guests see only the project, so the long tests get a copy of the perf that has BPF.
test-long: $(BUILD)/fixtures/perf-bpf
$(BUILD)/fixtures/perf-bpf: | deps
	scripts/install-packages scripts/packages.d/bench.extra
	perf=$$(scripts/find-perf) && install -D "$$perf" $@

.PHONY: bench bench-contention bench-scaling
bench: bench-contention bench-scaling
bench-contention: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all fixtures
	bench/contention.sh $(BENCH_KERNELS)

bench-scaling: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all
	bench/scaling.sh
