/*
 * Compares the kernels of an hour with the classes that the store had earlier. Nothing is read for
 * sources and hours that came after the last change.
 */
#include "daemon/query/reclassed.h"

#include <sys/param.h>

struct search {
	struct answer *answer;
	int64_t source;
	struct window hour;
	bool found;
};

static bool covers(const struct search *search, int64_t last_source, uint64_t until_ns)
{
	return search->source <= last_source && search->hour.from_ns < until_ns;
}

static int check_if_covered(void *context, const struct earlier_classes *classes)
{
	struct search *search = context;
	search->found = covers(search, classes->last_source, classes->until_ns);
	return search->found;
}

static int compare_class(void *context, const struct earlier_classes *classes)
{
	struct known_name *name = context;
	const char *text = name->kernel.name;
	bool was_communication =
		classes->patterns ? kernel_class_of(classes->patterns, text) == CLASS_COMMUNICATION
				  : kernel_was_communication_in_first_release(text);
	if (was_communication != (name->class == CLASS_COMMUNICATION)) {
		name->reclassing.last_source =
			MAX(name->reclassing.last_source, classes->last_source);
		name->reclassing.until_ns = MAX(name->reclassing.until_ns, classes->until_ns);
	}
	return 0;
}

static int check_rollup(void *context, const struct rollup_row *row)
{
	struct search *search = context;
	struct known_name *name;
	int rc = catalog_name(&search->answer->catalog, row->name, &name);
	if (rc < 0 || !name->selected)
		return rc;
	if (!name->reclassing.is_known)
		rc = snapshot_each_earlier_classes(search->answer->snapshot, compare_class, name);
	name->reclassing.is_known = true;
	search->found = covers(search, name->reclassing.last_source, name->reclassing.until_ns);
	return rc < 0 ? rc : search->found;
}

static int check_hour(void *context, const struct period *hour)
{
	struct search *search = context;
	return snapshot_each_rollup(search->answer->snapshot, hour, KPROF__KIND__KIND_KERNEL,
				    SNAPSHOT_ANY, check_rollup, search);
}

int reclassed_find(struct answer *answer, int64_t source, struct window hour, bool *found)
{
	struct search search = {answer, source, hour, false};
	int rc = snapshot_each_earlier_classes(answer->snapshot, check_if_covered, &search);
	if (rc == 0 && search.found) {
		search.found = false;
		rc = snapshot_each_hour(answer->snapshot, source, hour, check_hour, &search);
	}
	*found = search.found;
	return rc;
}
