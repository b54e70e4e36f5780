/* Loads the settings at the first use, and keeps the level and the pause. */
#include "client-lib/process/switches.h"

#include <errno.h>
#include <unistd.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"
#include "client-lib/buffer/budget.h"
#include "client-lib/policy/published.h"
#include "client-lib/process/process.h"
#include "client-lib/process/source_list.h"
#include "proto/wire/gap_reasons.h"

struct switches switches;

static bool recording_allowed;
/* These change under the lock. */
static struct options chosen_options;
static bool level_chosen;
/* It is 0 until the environment has been read. */
static _Atomic pid_t loading_pid;

void switches_allow_recording(void)
{
	recording_allowed = true;
}

static void read_settings(void)
{
	settings_load(&switches.settings, &chosen_options);
	if (!recording_allowed)
		switches.settings.traced = 0;
	budget_set_limit(switches.settings.options.buffer_bytes);
}

/* A policy that cannot be read may be one that switches tracing off, so it is taken for that. */
static const char *ask_policy(void)
{
	const char *dir = switches.settings.options.dir;
	if (!switches.settings.traced || !published_policy_stamp(dir).inode)
		return NULL;
	Kprof__Hello *hello = identity_hello(source_list_identity());
	int rc = hello ? published_policy_excludes(dir, hello) : -ENOMEM;
	kprof__hello__free_unpacked(hello, NULL);
	if (rc < 0)
		return "the policy could not be read when it started";
	return rc ? GAP_REASON_POLICY_UNTRACED : NULL;
}

static void apply_policy(void)
{
	switches.untraced_reason = ask_policy();
	if (switches.untraced_reason) {
		log_line("not tracing: %s", switches.untraced_reason);
		switches.settings.traced = 0;
	}
	switches.recording = switches.settings.traced;
}

void switches_read_environment(void)
{
	ASSERT_LOCKED();
	if (loading_pid)
		return;
	read_settings();
	identity_load_environment(source_list_identity());
	if (!level_chosen)
		switches.level = switches.settings.level;
	loading_pid = getpid();
}

void switches_load_locked(void)
{
	ASSERT_LOCKED();
	if (switches.loaded)
		return;
	switches_read_environment();
	apply_policy();
	switches.loaded = true;
}

void switches_load(void)
{
	int program_errno = errno;
	lock_acquire();
	switches_load_locked();
	/* No record will start the thread, and coverage must still tell of this process. */
	if (switches.untraced_reason)
		process_start_locked();
	lock_release();
	errno = program_errno;
}

void switches_configure(const struct options *options)
{
	ASSERT_LOCKED();
	chosen_options = *options;
	/* It stays untraced, and its thread reads the settings. A forked child gets the options. */
	if (switches.untraced_reason)
		return;
	if (loading_pid)
		read_settings();
	if (switches.loaded)
		apply_policy();
	if (switches.loaded && switches.untraced_reason)
		process_start_locked();
}

void switches_set_level(uint32_t level)
{
	lock_acquire();
	level_chosen = true;
	switches.level = level;
	lock_release();
}

void switches_set_paused(uint64_t since_ns)
{
	switches.paused_since_ns = since_ns;
	switches.recording = since_ns ? 0 : switches.settings.traced;
}

bool switches_were_loaded_here(void)
{
	return loading_pid == getpid();
}

void switches_after_fork(void)
{
	switches.loaded = false;
	loading_pid = 0;
	switches.untraced_reason = NULL;
	switches.recording = 0;
	switches.paused_since_ns = 0;
}
