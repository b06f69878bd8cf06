# What measuring costs, in instructions.
FIXTURES += $(BUILD)/fixtures/faults

$(BUILD)/fixtures/faults: tests/fixtures/faults.c
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra $(WERROR) -o $@ $<

.PHONY: bench bench-cost
bench: bench-cost
bench-cost: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all $(BUILD)/bench/floor $(BUILD)/bench/floor.bpf.o
	bench/cost.sh $(BENCH_KERNELS)

$(BUILD)/bench/floor.bpf.o: bench/floor.bpf.c
	mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g -Wall -Wextra $(WERROR) -c -o $@ $<

$(BUILD)/bench/floor: bench/floor.c
	mkdir -p $(@D)
	$(CC) -O2 -Wall -Wextra $(WERROR) -o $@ $< $$($(PKG_CONFIG) --cflags --libs libbpf)
