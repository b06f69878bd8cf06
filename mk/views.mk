# What `top` and the HTML page need.
LIBRARIES += ncursesw

$(BUILD)/report/html.o $(BUILD)/san/report/html.o: report/html.css report/html.js
