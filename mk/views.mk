# What `top` and the HTML page need.
LIBRARIES += ncursesw

$(BUILD)/report/html.o $(BUILD)/san/report/html.o: report/html.css report/html.js

LONG_RESULTS += $(BUILD)/results/long-clone.tap

$(BUILD)/results/long-clone.tap: tests/long/clone.bats $(BUILD)/san/lprobe fixtures FORCE
	scripts/record-tap $@ $< bats --tap --print-output-on-failure $<
