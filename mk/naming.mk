# The fixtures and the benchmark of lock naming.
FIXTURES += $(BUILD)/fixtures/name_calls

$(BUILD)/fixtures/name_calls: $(BUILD)/san/tests/fixtures/name_calls.o $(BUILD)/san/liblprobe.a
	mkdir -p $(@D)
	$(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LINK_LIBS)

.PHONY: bench-naming
bench-naming: deps
	scripts/install-packages scripts/packages.d/bench.extra
	+$(SUBMAKE) all $(BUILD)/fixtures/load
	bench/naming
