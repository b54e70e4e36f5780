/* Applies the rules of idle_rules.h to one record at a time, and reads what names say. */
#include "daemon/steps/idle_causes.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/steps/idle_rules.h"

/* A wait recurs if so many more come before the same kernel, within so many records. */
#define RECURRENCE_WAITS 2
#define RECURRENCE_RECORDS 65536

enum idle_activity idle_activity_of(Kprof__Kind kind, const char *name)
{
	if (kind == KPROF__KIND__KIND_KERNEL)
		return IDLE_ACTIVITY_KERNEL;
	if (kind != KPROF__KIND__KIND_MEMCPY)
		return IDLE_ACTIVITY_OTHER;
	if (strstr(name, "HtoD") || strstr(name, "HtoA"))
		return IDLE_ACTIVITY_COPY_FROM_HOST;
	if (strstr(name, "DtoH") || strstr(name, "AtoH"))
		return IDLE_ACTIVITY_COPY_TO_HOST;
	return IDLE_ACTIVITY_OTHER;
}

bool idle_range_is_loader(const char *name)
{
	return strcasestr(name, "DataLoader") || strcasestr(name, "data_loader");
}

bool idle_tracker_add(struct idle_tracker *tracker, const struct idle_record *record,
		      const struct idle_host *host, struct idle_interval *interval)
{
	static const struct idle_host unknown_host;
	if (!tracker->started || record->start_ns <= tracker->busy_until_ns) {
		idle_remember(tracker, record, 0);
		return false;
	}
	host = host ?: &unknown_host;
	*interval = (struct idle_interval){
		.from_ns = tracker->busy_until_ns,
		.to_ns = record->start_ns,
		.cause = idle_cause_before(tracker, record, host),
		.was_queued = idle_was_queued(tracker, record, host),
	};
	idle_remember(tracker, record, interval->to_ns - interval->from_ns);
	return true;
}

bool idle_wait_recurs(const struct idle_tracker *tracker, const void *first, size_t count,
		      idle_later_fn *later)
{
	struct idle_later_record record = later(first, 0);
	if (!tracker->started || record.start_ns <= tracker->busy_until_ns + STARTUP_MIN_NS)
		return false;
	uint64_t wait_ns = record.start_ns - tracker->busy_until_ns;
	uint64_t busy_until_ns = record.end_ns;
	unsigned waits = 0;
	for (size_t place = 1; place < MIN(count, RECURRENCE_RECORDS); place++) {
		record = later(first, place);
		waits += record.same_name && record.start_ns >= busy_until_ns + wait_ns / 2;
		if (waits == RECURRENCE_WAITS)
			return true;
		busy_until_ns = MAX(busy_until_ns, record.end_ns);
	}
	return false;
}
