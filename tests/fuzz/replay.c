/* Takes libFuzzer's place in an ordinary build: gives the target each file that is named, once. */
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct stat status;
		FILE *file = fopen(argv[i], "rb");
		REQUIRE(file && fstat(fileno(file), &status) == 0);
		size_t size = (size_t)status.st_size;
		uint8_t *data = malloc(size ? size : 1);
		REQUIRE(data && fread(data, 1, size, file) == size);
		fclose(file);
		LLVMFuzzerTestOneInput(data, size);
		free(data);
	}
	return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
