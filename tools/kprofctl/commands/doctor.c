/* Implements `kprofctl doctor`, which runs the checks in doctor/. */
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/doctor/findings.h"

static int run(const struct invocation *invocation)
{
	struct findings findings;
	findings_start(&findings, invocation->format);
	check_daemon(&findings, invocation);
	check_policy(&findings, invocation);
	check_variables(&findings);
	check_gpu(&findings);
	return findings_finish(&findings);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "find out why nothing is being recorded",
	.description =
		"Checks the sockets, permissions, variables, driver and CUPTI, and says what to\n"
		"do about each fault. Run it where the job runs: as its user, in its container.\n"
		"The exit status is 1 if there is a fault.\n",
	.examples = "  kprofctl doctor\n"
		    "  srun --gpus 1 kprofctl doctor\n",
	.takes_format = true,
	.run = run,
};
