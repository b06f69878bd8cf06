# What the tests of lines and debug files run.
FIXTURES += $(BUILD)/fixtures/count_hits

$(BUILD)/fixtures/count_hits: $(BUILD)/tests/fixtures/count_hits.o
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^
