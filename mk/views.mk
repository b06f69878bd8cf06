# What `top` and the HTML page need.
LIBRARIES += ncursesw

$(BUILD)/views/html.o $(BUILD)/san/views/html.o: views/html.css
$(BUILD)/views/html_flames.o $(BUILD)/san/views/html_flames.o: views/html.js

LONG_RESULTS += $(BUILD)/results/long-clone.tap

$(BUILD)/results/long-clone.tap: tests/long/clone.bats $(BUILD)/san/lprobe fixtures FORCE
	scripts/record-tap $@ $< bats --tap --print-output-on-failure $<
