# The programs for the tests of namespaces, and of scopes in programs.
FIXTURES += $(BUILD)/fixtures/user/endings $(BUILD)/fixtures/user/tenant

$(BUILD)/fixtures/user/endings $(BUILD)/fixtures/user/tenant: $(BUILD)/fixtures/%: tests/fixtures/%.c
	$(USER_CC) -pthread -o $@ $<
