/*
 * Reads counters for ranges and for a kernel timed on the host. Each first touch of 1,000 fresh
 * pages shows about 1,000 page faults, the second touch none, and the range around them 2,000.
 *
 *     cc page_faults.c -lkprof -o page_faults
 *     KPROF_COLLECT=papi:perf::PAGE-FAULTS,perf::TASK-CLOCK kprofctl run -- ./page_faults
 *     kprofctl ranges
 */
#include <err.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kprof.h>

#define PAGES 1000

static size_t page_bytes;

static volatile char *fresh_pages(void)
{
	void *pages = mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		err(1, "mmap");
	/* One huge page would stand in for hundreds. */
	madvise(pages, PAGES * page_bytes, MADV_NOHUGEPAGE);
	return pages;
}

static void touch(volatile char *pages)
{
	for (size_t page = 0; page < PAGES; page++)
		pages[page * page_bytes] = 1;
}

static void touch_in_range(const char *name, volatile char *pages)
{
	KPROF_RANGE_SCOPE(name, KPROF_CATEGORY_COMPUTE, 1);
	touch(pages);
}

int main(void)
{
	page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	KPROF_RANGE_SCOPE("all", KPROF_CATEGORY_PROGRAM, 1);
	volatile char *pages = fresh_pages();
	touch_in_range("first_touch", pages);
	touch_in_range("second_touch", pages);

	pages = fresh_pages();
	struct kprof_kernel kernel = {.size = sizeof(kernel), .name = "fill"};
	kprof_kernel_begin(&kernel);
	touch(pages);
	kprof_kernel_end();
	return 0;
}
