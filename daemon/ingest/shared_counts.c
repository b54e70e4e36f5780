/*
 * Shares memory with each program that calls NCCL, and stores the counts that it finds there but in
 * no batch. That happens when the program is stopped or killed soon after a call.
 *
 * The daemon makes the memory and seals its size, so a program can only change its content. That
 * is trusted no more than a batch is.
 */
#include "proto/wire/shared_counts.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/ingest/connection.h"

/* Counts that no batch has brought between two looks are stored. */
#define LOOK_INTERVAL_MS 500

int shared_counts_store(const struct connection *connection, struct store *store)
{
	const struct shared_counts *shared = connection->counts.shared;
	int rc = 0;
	for (size_t i = 0; shared && rc == 0 && i < LIMIT_COMMUNICATORS; i++) {
		uint64_t change = __atomic_load_n(&shared->entries[i].change, __ATOMIC_ACQUIRE);
		if (!change)
			break;
		struct communicator_counts counts = shared->entries[i];
		counts.change = change;
		Kprof__Communicator message;
		communicator_counts_to_message(&counts, &message);
		if (MAX(counts.last_ns, counts.last_call_ns) <= LIMIT_TIME_NS)
			rc = store_communicator(store, &connection->identity, &message);
	}
	return rc;
}

static int run_job(struct writer_job *job, struct store *store)
{
	return shared_counts_store(CONTAINER_OF(job, struct connection, counts.job), store);
}

static void on_stored(struct loop_task *task)
{
	CONTAINER_OF(task, struct connection, counts.job.done)->counts.is_storing = false;
}

static void look_at(struct connection *connection)
{
	struct connection_counts *counts = &connection->counts;
	bool is_overdue = counts->seen_change > counts->taken_change;
	counts->seen_change = __atomic_load_n(&counts->shared->change, __ATOMIC_ACQUIRE);
	if (!is_overdue || counts->is_storing || connection->is_disconnecting)
		return;
	counts->taken_change = counts->seen_change;
	counts->is_storing = true;
	counts->job = (struct writer_job){.run = run_job, .done.run = on_stored};
	writer_submit(connection->ingest->writer, &counts->job);
}

static void on_timer(uv_timer_t *timer)
{
	const struct ingest *ingest = CONTAINER_OF(timer, struct ingest, counts_timer);
	bool any = false;
	for (const struct quota *quota = ingest->quotas; quota; quota = quota->hh.next) {
		for (struct connection *each = quota->connections; each; each = each->next) {
			any |= each->counts.shared != NULL;
			if (each->counts.shared)
				look_at(each);
		}
	}
	if (!any)
		uv_timer_stop(timer);
}

/* The frame is so short that the socket takes all of it or nothing. */
static bool send_descriptor(struct connection *connection, int memory_fd)
{
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_SHARED_COUNTS;
	message.shared_counts = true;
	struct buffer frame = {0};
	uv_os_fd_t fd;
	if (uv_fileno((uv_handle_t *)&connection->pipe, &fd) < 0 ||
	    frame_append(&frame, &message.base) < 0)
		return false;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct msghdr header = {.msg_iov = &(struct iovec){frame.data, frame.length},
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = sizeof(control)};
	*CMSG_FIRSTHDR(&header) = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &memory_fd, sizeof(int));
	bool sent = sendmsg(fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
	buffer_release(&frame);
	return sent;
}

/* After a failure the batches still bring the counts, and the next one tries again. */
static void share(struct connection *connection)
{
	int fd = memfd_create("kprof-counts", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return;
	size_t bytes = sizeof(struct shared_counts);
	void *memory = MAP_FAILED;
	if (ftruncate(fd, (off_t)bytes) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		memory = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (memory != MAP_FAILED && send_descriptor(connection, fd))
		connection->counts.shared = memory;
	else if (memory != MAP_FAILED)
		munmap(memory, bytes);
	close(fd);
	uv_timer_t *timer = &connection->ingest->counts_timer;
	if (!uv_is_active((uv_handle_t *)timer))
		uv_timer_start(timer, on_timer, LOOK_INTERVAL_MS, LOOK_INTERVAL_MS);
}

void shared_counts_note_batch(struct connection *connection, const Kprof__Batch *batch)
{
	struct connection_counts *counts = &connection->counts;
	for (size_t i = 0; i < batch->n_communicators; i++)
		counts->taken_change = MAX(counts->taken_change, batch->communicators[i]->change);
	if (batch->shares_counts && !batch->goodbye && !counts->shared && !connection->is_writing)
		share(connection);
}

void shared_counts_release(struct connection *connection)
{
	if (connection->counts.shared)
		munmap((void *)connection->counts.shared, sizeof(struct shared_counts));
}
