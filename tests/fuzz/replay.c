/* Gives a fuzz target each file on the command line, in place of libFuzzer. */
#include "tests/fuzz/target.h"
#include "util/file.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		_text_ struct text file = {};
		_free_ uint8_t *exact = NULL;

		fprintf(stderr, "%s\n", argv[i]);
		require(!refused(file_read(argv[i], &file)));
		exact = xmemdup(text_string(&file), file.length);
		LLVMFuzzerTestOneInput(exact, file.length);
	}
	return argc < 2;
}
