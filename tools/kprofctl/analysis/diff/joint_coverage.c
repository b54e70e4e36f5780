/* Adds up the coverage of both runs, and adds the caveats of comparing them. */
#include "tools/kprofctl/analysis/diff/joint_coverage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/analysis/diff/gpu_models.h"
#include "tools/kprofctl/output/report.h"

/* Owns its caveats and its list of gaps, but borrows each gap. */
struct joint_coverage {
	Kprof__Coverage message;
	uint64_t losses[LOSS_CAUSE_COUNT];
	struct caveat_list caveats;
	size_t gap_capacity;
	bool failed;
};

static void add_gaps(struct joint_coverage *joint, const Kprof__Coverage *added)
{
	Kprof__Coverage *message = &joint->message;
	message->has_gaps_left_out &= added->has_gaps_left_out;
	message->gaps_left_out += added->gaps_left_out;
	for (size_t i = 0; i < added->n_gaps; i++) {
		if (ARRAY_RESERVE(message->gaps, joint->gap_capacity, message->n_gaps + 1) < 0) {
			joint->failed = true;
			return;
		}
		size_t place = message->n_gaps++;
		for (; place > 0 && message->gaps[place - 1]->from_ns > added->gaps[i]->from_ns;
		     place--)
			message->gaps[place] = message->gaps[place - 1];
		message->gaps[place] = added->gaps[i];
	}
}

static void add_coverage(struct joint_coverage *joint, const Kprof__Coverage *added, enum side side)
{
	Kprof__Coverage *message = &joint->message;
	if (added->has_from_ns && added->has_to_ns) {
		message->from_ns =
			MIN(message->has_from_ns ? message->from_ns : UINT64_MAX, added->from_ns);
		message->to_ns = MAX(message->to_ns, added->to_ns);
		message->has_from_ns = message->has_to_ns = true;
	}
	message->sources += added->sources;
	message->incomplete_sources += added->incomplete_sources;
	for (size_t cause = 0; cause < added->n_losses; cause++) {
		uint64_t *sum =
			&joint->losses[cause < LOSS_CAUSE_COUNT ? cause
								: KPROF__LOSS_CAUSE__LOSS_LIMIT];
		*sum = stats_sum(*sum, added->losses[cause]);
	}
	char prefix[16];
	snprintf(prefix, sizeof(prefix), "--%s: ", side_names[side]);
	for (size_t i = 0; i < added->n_caveats; i++)
		caveat_list_copy(&joint->caveats, prefix, added->caveats[i]);
	add_gaps(joint, added);
}

static void warn_of_models(struct joint_coverage *joint, const struct diff_sides *sides)
{
	struct buffer sentence = {0};
	if (gpu_models_differ(sides, &sentence))
		caveat_list_add(&joint->caveats, "gpu_models_differ", "%s", text_finish(&sentence));
	joint->failed |= sentence.failed;
	buffer_release(&sentence);
}

static void warn_of_unshared(struct joint_coverage *joint, const struct comparison *comparison)
{
	double base = comparison_unshared_share(comparison, SIDE_BASE);
	double new = comparison_unshared_share(comparison, SIDE_NEW);
	if (comparison_is_much_unshared(comparison))
		caveat_list_add(&joint->caveats, "unshared_kernels",
				"Kernels that the other side lacks are %.0f%% of the base's time "
				"and %.0f%% of the new run's; --fail-above does not judge them.",
				100 * base, 100 * new);
}

int joint_coverage_finish(struct output *output, const struct diff_result *result)
{
	const struct comparison *comparison = &result->comparison;
	const struct groups *groups = diff_sides_groups(result->sides, result->by);
	struct joint_coverage joint = {.message = KPROF__COVERAGE__INIT};
	joint.message.losses = joint.losses;
	joint.message.n_losses = LOSS_CAUSE_COUNT;
	joint.message.has_gaps_left_out = true;
	for (int side = 0; side < SIDE_COUNT; side++)
		add_coverage(&joint, groups[side].answer.coverage, side);
	for (int side = 0; side < SIDE_COUNT; side++)
		if (result->sides->mixes_namespaces[side])
			caveat_list_add(&joint.caveats, "namespaces_mixed",
					"--%s adds up jobs of several namespaces. Add "
					"namespace=NAME to choose one.",
					side_names[side]);
	/* A table has said these two things above its rows. */
	if (output->format != FORMAT_TABLE)
		warn_of_models(&joint, result->sides);
	if (comparison->count > 0 && isnan(comparison->length_ratio))
		caveat_list_add(&joint.caveats, "not_scaled",
				"The sides share too little for their lengths to be compared, so "
				"nothing is scaled.");
	if (output->format != FORMAT_TABLE)
		warn_of_unshared(&joint, comparison);
	caveat_list_attach(&joint.caveats, &joint.message);
	int status = joint.failed || joint.caveats.failed ? report_no_memory()
							  : output_finish(output, &joint.message);
	caveat_list_release(&joint.caveats);
	free(joint.message.gaps);
	return status;
}
