/* Starts the sender thread on demand, and carries out the calls that concern the whole process. */
#include "client-lib/process/process.h"

#include <errno.h>

#include "client-lib/base/backoff.h"
#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"
#include "client-lib/base/wake.h"
#include "client-lib/process/exit.h"
#include "client-lib/process/recorder.h"
#include "client-lib/process/requests.h"
#include "client-lib/process/sender_thread.h"
#include "client-lib/process/source_list.h"
#include "client-lib/process/switches.h"
#include "proto/util/clock.h"

/* Both change under the lock. */
static atomic_bool started;
static struct backoff start_backoff;

/* A process that the policy has left out sends no records, but says that it is there. */
static bool talks_to_daemon(void)
{
	return switches.settings.traced || switches.untraced_reason;
}

int process_start_locked(void)
{
	switches_load_locked();
	if (started || source_list_is_closed() || !talks_to_daemon())
		return 0;
	source_list_present();
	int rc = sender_thread_start();
	if (rc < 0 && !start_backoff.failures)
		log_line("cannot start a thread: error %d", -rc);
	backoff_note(&start_backoff, rc == 0);
	started = rc == 0;
	return rc;
}

int process_start(void)
{
	if (started)
		return 0;
	if (backoff_is_waiting(&start_backoff))
		return -EAGAIN;
	lock_acquire();
	int rc = process_start_locked();
	lock_release();
	return rc;
}

void process_forgo_sender_thread(void)
{
	ASSERT_LOCKED();
	started = true;
}

int process_configure(const struct options *options)
{
	lock_acquire();
	/* An untraced process has its thread early, and the policy must not make this call fail. */
	bool begun = !switches.untraced_reason &&
		     (started || !source_list_is_empty() || recorders_exist());
	if (!begun)
		switches_configure(options);
	lock_release();
	return begun ? -EBUSY : 0;
}

void process_count_loss(Kprof__LossCause cause, uint64_t count, uint64_t first_ns, uint64_t last_ns)
{
	if (last_ns == 0 || last_ns > LIMIT_TIME_NS)
		last_ns = clock_wall_ns();
	if (first_ns == 0 || first_ns > last_ns)
		first_ns = last_ns;
	int program_errno = errno;
	process_start();
	source_list_count_loss((struct lost_records){cause, count, first_ns, last_ns});
	errno = program_errno;
}

static struct identity *lock_identity(void)
{
	/* A tracer may hold finished records, which belong to the identity as it still is. */
	tracers_collect(tracers_attached());
	lock_acquire();
	switches_read_environment();
	return source_list_identity();
}

static int unlock_identity(int changed)
{
	if (changed > 0)
		source_list_retire_present();
	lock_release();
	return changed < 0 ? changed : 0;
}

int process_set_job(const char *job)
{
	return unlock_identity(identity_set_job(lock_identity(), job));
}

int process_set_rank(uint32_t rank)
{
	return unlock_identity(identity_set_rank(lock_identity(), rank));
}

int process_set_label(const char *key, const char *value)
{
	return unlock_identity(identity_set_label(lock_identity(), key, value));
}

uint32_t process_open_span(uint64_t from_ns)
{
	lock_acquire();
	process_start_locked();
	uint32_t number = source_list_open_span(from_ns);
	lock_release();
	return number;
}

void process_close_span(uint64_t to_ns)
{
	lock_acquire();
	source_list_close_span(to_ns);
	lock_release();
}

bool process_is_in_use(void)
{
	ASSERT_LOCKED();
	return talks_to_daemon() && (started || !source_list_is_empty() || tracers_attached() ||
				     source_list_has_losses());
}

static int flush_locked(uint64_t deadline_ns)
{
	if (!process_is_in_use() || switches.untraced_reason)
		return 0;
	if (source_list_is_closed())
		return -ESHUTDOWN;
	int rc = process_start_locked();
	return rc < 0 ? rc : requests_flush(deadline_ns);
}

int process_flush(uint32_t timeout_ms)
{
	uint64_t deadline_ns = clock_steady_ns() + timeout_ms * MILLISECOND_NS;
	lock_acquire();
	int rc = flush_locked(deadline_ns);
	lock_release();
	return rc;
}

int process_mark_step(uint64_t time_ns)
{
	process_start();
	lock_acquire();
	struct source *source = source_list_present();
	bool kept = source && mark_queue_add(&source->marks, time_ns);
	lock_release();
	if (kept)
		return 0;
	/* The loss keeps the daemon from taking two steps for one slow one. */
	process_count_loss(KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL, 1, time_ns, time_ns);
	return -ENOBUFS;
}

void process_attach_tracer(struct tracer *tracer)
{
	exit_add_tracer_handler();
	lock_acquire();
	tracer_mark_attached(tracer);
	process_start_locked();
	wake_sender_thread();
	lock_release();
}

void process_after_fork(void)
{
	started = false;
	backoff_note(&start_backoff, true);
}
