/* Makes the findings in a GPU's busy time: communication, copies, and a kernel that dominates. */
#include <string.h>
#include <sys/param.h>

#include "proto/model/kinds.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/pipeline.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* Every job must move some data, so communication and copies stand out only from this share on. */
#define MOVING_LEAST_PERCENT 10
/* A model's own arithmetic is meant to be large. Kernels that only pass over memory are not. */
#define DOMINANT_PERCENT 50
#define DOMINANT_MEMORY_BOUND_PERCENT 25

static bool is_class(const struct group *group, const char *name)
{
	return strcmp(group->message->kernel->class_name, name) == 0;
}

static enum time_part part_of(const struct group *group)
{
	if (kind_parse(group->message->kernel->kind) != KPROF__KIND__KIND_KERNEL)
		return PART_COPY;
	return is_class(group, "communication") ? PART_COMMUNICATION : PART_COMPUTE;
}

/* Returns the name with the most time in that part, or NULL, and sets *percent to its share. */
static const struct group *largest_in(const struct account *account, enum time_part part,
				      double *percent)
{
	const struct group *largest = NULL;
	double total_ns = 0;
	for (size_t i = 0; i < account->work.count; i++) {
		const struct group *group = &account->work.items[i];
		if (!group->message->kernel || part_of(group) != part)
			continue;
		total_ns += (double)group->stats.total_ns;
		if (!largest || group->stats.total_ns > largest->stats.total_ns)
			largest = group;
	}
	*percent = largest ? 100 * (double)largest->stats.total_ns / MAX(total_ns, 1) : 0;
	return largest;
}

/* Appends how much of each step a finding's time is, of which `total_ns` is the whole part. */
static void append_share(const struct account *account, struct finding *finding,
			 enum step_metric metric, uint64_t total_ns)
{
	double in_steps_ns = steps_sum(&account->job->steps, metric) * (double)finding->lost_ns /
			     (double)MAX(total_ns, 1);
	account_append_share(account, &finding->evidence,
			     in_steps_ns >= (double)finding->lost_ns / 4 ? (uint64_t)in_steps_ns
									 : 0,
			     finding->lost_ns);
}

static bool has_finding(const struct account *account, const char *name)
{
	for (size_t i = 0; i < account->explanation->count; i++)
		if (strcmp(account->explanation->findings[i].name, name) == 0)
			return true;
	return false;
}

static int add_slow_link(struct account *account, const struct collective_row *row)
{
	uint64_t lost_ns = MIN(row->extra_gpu_ns, account->left_ns[PART_COMMUNICATION]);
	if (account->has_communication_change ||
	    account_percent(account, lost_ns) < FAULT_LEAST_PERCENT)
		return STATUS_OK;
	struct finding *finding =
		account_add(account, "communication",
			    account_take(account, PART_COMMUNICATION, lost_ns), "collectives");
	if (!finding)
		return report_no_memory();
	finding->time = cell_number(row->slower_since_ns);
	text_append(&finding->title, "Transfers became slower");
	text_append_format(
		&finding->evidence,
		"Since %s, %s of %s in %s takes %.1f times as long, even for the rank that "
		"comes last.",
		units_local(row->slower_since_ns, "%F %T", 0).text,
		collective_operation_name(row->operation), units_bytes(row->bytes).text,
		row->communicator, row->ratio);
	text_append(&finding->advice, ADVICE_ON_LINKS);
	return STATUS_OK;
}

/* Returns a space and a sentence on waiting that the verdict of `collectives` may lack, or "". */
static const char *unseen_waiting(const struct collectives *found)
{
	if (found->is_estimated)
		return " Ranks that take turns at coming last would not show in that.";
	return 2 * found->matched < found->count ? " The others may hold more waiting." : "";
}

/* A receive's kernel runs until the other stage sends, so it holds the bubble. */
static int add_waiting_stages(struct account *account)
{
	if (pipeline_set_bubble_aside(account, PART_COMMUNICATION))
		return STATUS_OK;
	struct finding *finding =
		account_add(account, "communication",
			    account_take(account, PART_COMMUNICATION, UINT64_MAX), "collectives");
	if (!finding)
		return report_no_memory();
	text_append(&finding->title, "The stages of a pipeline wait for each other, probably");
	text_append(&finding->evidence, account_word(account, "The GPU only communicates for ",
						     "The GPUs only communicate for "));
	append_share(account, finding, STEP_EXPOSED_COMMUNICATION,
		     account->job->time.communication_ns);
	text_append(&finding->evidence, ", mostly in sends and receives between single ranks. "
					"Those include the wait for the other rank.");
	text_append(&finding->evidence, pipeline_other_cause(account));
	text_append(&finding->advice, "In a pipeline, " ADVICE_ON_BUBBLE ".");
	return STATUS_OK;
}

static int add_exposed(struct account *account, const struct collectives *found)
{
	double percent;
	const struct group *largest = largest_in(account, PART_COMMUNICATION, &percent);
	if (!largest ||
	    account_percent(account, account->left_ns[PART_COMMUNICATION]) < MOVING_LEAST_PERCENT)
		return STATUS_OK;
	if (account->waits_in_sends)
		return add_waiting_stages(account);
	/* The verdict is about all of the time in collectives, so also that of earlier findings. */
	bool has_verdict =
		found->verdict && !found->slow_link && !has_finding(account, "straggler");
	bool is_waiting = has_verdict && found->wait_ns > found->transfer_gpu_ns &&
			  found->wait_ns > account->left_ns[PART_COMMUNICATION] / 2;
	const char *command = found->row_count ? "collectives" : "query --class communication";
	struct finding *finding = account_add(account, "communication",
					      account_take(account, PART_COMMUNICATION, UINT64_MAX),
					      is_waiting ? "collectives --by rank" : command);
	if (!finding)
		return report_no_memory();
	text_append(&finding->title, is_waiting ? "Ranks wait for each other in collectives"
						: "Communication does not overlap compute");
	text_append(&finding->evidence, account_word(account, "The GPU only communicates for ",
						     "The GPUs only communicate for "));
	append_share(account, finding, STEP_EXPOSED_COMMUNICATION,
		     account->job->time.communication_ns);
	if (has_verdict)
		text_append_format(&finding->evidence, ". %s%s", found->verdict,
				   is_waiting ? "" : unseen_waiting(found));
	else
		text_append_format(&finding->evidence, ", %.0f%% of it in %.60s.%s", percent,
				   largest->message->kernel->short_name,
				   found->verdict && found->matched == found->count
					   ? ""
					   : " That may include waiting for other ranks.");
	text_append(
		&finding->advice,
		is_waiting ? "A faster network would not help: see what the late ranks do first."
			   : "Start collectives earlier, so that compute runs beside them, or send "
			     "less.");
	return STATUS_OK;
}

int find_communication(struct account *account)
{
	if (account_percent(account, account->left_ns[PART_COMMUNICATION]) < FINDING_LEAST_PERCENT)
		return STATUS_OK;
	int status = account_fetch_collectives(account);
	const struct collectives *found = &account->collectives;
	if (status == STATUS_OK && found->slow_link)
		status = add_slow_link(account, found->slow_link);
	return status == STATUS_OK ? add_exposed(account, found) : status;
}

static int append_bandwidth(const struct account *account, const struct group *copy,
			    struct buffer *evidence)
{
	const Kprof__Kernel *name = copy->message->kernel;
	const struct stats *stats = &copy->stats;
	struct groups fetched = {0};
	int status = STATUS_OK;
	if (account->session->fleet)
		status = account_fetch_work(account, KIND_BIT(kind_parse(name->kind)),
					    GROUPS_NO_PERCENTILES, &fetched);
	for (size_t i = 0; status == STATUS_OK && i < fetched.count; i++)
		if (fetched.items[i].message->kernel->id == name->id)
			stats = &fetched.items[i].stats;
	if (stats->bytes_count == stats->count && stats->total_ns)
		text_append_format(evidence, ": %s at %s/s", units_bytes(stats->bytes).text,
				   units_bytes((uint64_t)((double)stats->bytes * (double)SECOND_NS /
							  (double)stats->total_ns))
					   .text);
	groups_release(&fetched);
	return status;
}

int find_copies(struct account *account)
{
	double percent;
	const struct group *largest = largest_in(account, PART_COPY, &percent);
	if (!largest ||
	    account_percent(account, account->left_ns[PART_COPY]) < MOVING_LEAST_PERCENT)
		return STATUS_OK;
	const Kprof__Kernel *copy = largest->message->kernel;
	struct finding *finding =
		account_add(account, "copy", account_take(account, PART_COPY, UINT64_MAX), "query");
	if (!finding)
		return report_no_memory();
	command_text_add_flag(&finding->command, "kind", copy->kind);
	text_append(&finding->title, "Copies do not overlap compute");
	text_append(&finding->evidence,
		    account_word(account, "The GPU only copies for ", "The GPUs only copy for "));
	append_share(account, finding, STEP_EXPOSED_COPY, account->job->time.copy_ns);
	text_append_format(&finding->evidence, ". %.60s has %.0f%% of the copying", copy->name,
			   percent);
	int status = append_bandwidth(account, largest, &finding->evidence);
	text_append(&finding->evidence, ".");
	text_append(&finding->advice,
		    strstr(copy->name, "Pageable")
			    ? "Pin the host's memory: such copies are faster, and can run beside "
			      "compute on a stream of their own."
			    : "Keep the data on the GPU, or copy it ahead of time on a stream of "
			      "its own.");
	return status;
}

static const char *advice_on_kernel(const struct group *kernel)
{
	if (is_class(kernel, "gemm") || is_class(kernel, "conv"))
		return "Check that it uses tensor cores: bf16, fp16 or TF32, and sizes that are "
		       "multiples of 8.";
	if (is_class(kernel, "attention"))
		return "Pack sequences so that none is padded, and use the newest attention kernel "
		       "for this GPU.";
	return "Nothing else will speed the job up as much: fuse or replace it, or profile it with "
	       "Nsight Compute.";
}

int find_dominant_kernel(struct account *account)
{
	double percent;
	const struct group *kernel = largest_in(account, PART_COMPUTE, &percent);
	if (!kernel)
		return STATUS_OK;
	/* Kernels on several streams overlap, so its time is its share of the time with compute. */
	uint64_t time_ns = (uint64_t)(percent / 100 * (double)account->left_ns[PART_COMPUTE]);
	bool memory_bound = is_class(kernel, "elementwise") || is_class(kernel, "reduction");
	if (account_percent(account, time_ns) <
	    (memory_bound ? DOMINANT_MEMORY_BOUND_PERCENT : DOMINANT_PERCENT))
		return STATUS_OK;

	struct finding *finding =
		account_add(account, "kernel", account_take(account, PART_COMPUTE, time_ns),
			    "query --histogram");
	if (!finding)
		return report_no_memory();
	finding->kernel_id = cell_number(kernel->message->kernel->id);
	text_append(&finding->command, " --kernel ");
	cell_format_exact(&finding->command, CELL_KERNEL_ID, &finding->kernel_id);
	text_append(&finding->title, "One kernel dominates");
	text_append_format(&finding->evidence, "%.80s has %.0f%% of the compute, in %s of %s.",
			   kernel->message->kernel->short_name, percent,
			   units_counted(kernel->stats.count, "call").text,
			   units_duration(stats_average_ns(&kernel->stats)).text);
	text_append(&finding->advice, advice_on_kernel(kernel));
	return STATUS_OK;
}
