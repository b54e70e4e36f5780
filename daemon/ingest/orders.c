/* Sends a pause, resume, flush or new verdict to running programs, and waits for their answers. */
#include <errno.h>
#include <semaphore.h>
#include <utlist.h>

#include "daemon/ingest/connection.h"
#include "proto/util/array.h"
#include "proto/wire/message_copy.h"

#define ORDER_TIMEOUT_MS 5000

/* It lives on the stack of the thread that waits in ingest_order. */
struct order {
	struct loop_task task;
	struct ingest *ingest;
	/* If this is NULL, each program is sent what the policy now says for it. */
	const Kprof__Order *message;
	source_chooser *chosen;
	const void *context;
	uint64_t id;
	struct order_results *results;
	size_t capacity;
	struct awaited_answer *awaited;
	uv_timer_t timer;
	int rc;
	sem_t over;
};

/* Each is in two lists, its connection's and its order's. */
struct awaited_answer {
	struct order *order;
	struct connection *connection;
	Kprof__OrderResult *result;
	struct awaited_answer *prev, *next;
	struct awaited_answer *order_prev, *order_next;
};

static void on_timer_closed(uv_handle_t *timer)
{
	sem_post(&CONTAINER_OF(timer, struct order, timer)->over);
}

static void close_if_answered(struct order *order)
{
	if (!order->awaited)
		uv_close((uv_handle_t *)&order->timer, on_timer_closed);
}

static void stop_waiting(struct awaited_answer *awaited)
{
	struct order *order = awaited->order;
	DL_DELETE(awaited->connection->awaited, awaited);
	DL_DELETE2(order->awaited, awaited, order_prev, order_next);
	free(awaited);
	close_if_answered(order);
}

static void on_timeout(uv_timer_t *timer)
{
	struct awaited_answer *awaited, *next;
	DL_FOREACH_SAFE2(CONTAINER_OF(timer, struct order, timer)->awaited, awaited, next,
			 order_next)
	stop_waiting(awaited);
}

static Kprof__OrderResult *add_result(struct order *order, Kprof__Source *source)
{
	struct order_results *results = order->results;
	Kprof__OrderResult draft = KPROF__ORDER_RESULT__INIT;
	draft.source = source;
	Kprof__OrderResult *result =
		ARRAY_RESERVE(results->results, order->capacity, results->count + 1) == 0
			? message_copy(&draft.base)
			: NULL;
	if (result)
		results->results[results->count++] = result;
	return result;
}

static void send_numbered(struct connection *connection, uint64_t id, Kprof__Order *order)
{
	Kprof__NumberedOrder numbered = KPROF__NUMBERED_ORDER__INIT;
	numbered.id = id;
	numbered.order = order;
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ORDER;
	message.order = &numbered;
	connection_send(connection, &message);
}

/* The message is sent even without the memory to wait for its answer. */
static int send_and_await(struct order *order, struct connection *connection, Kprof__Order *message)
{
	send_numbered(connection, order->id, message);
	Kprof__OrderResult *result = add_result(order, connection->identity.source);
	struct awaited_answer *awaited = result ? malloc(sizeof(*awaited)) : NULL;
	if (!awaited)
		return -ENOMEM;
	result->has_held_by_policy = result->held_by_policy =
		connection->enforcement.excluded || connection->enforcement.untraced;
	*awaited =
		(struct awaited_answer){.order = order, .connection = connection, .result = result};
	DL_APPEND(connection->awaited, awaited);
	DL_APPEND2(order->awaited, awaited, order_prev, order_next);
	return 0;
}

static bool takes_orders(const struct connection *connection)
{
	const Kprof__Source *source = connection->identity.source;
	return source && !source->imported && !connection->sent_last_batch &&
	       !connection->is_disconnecting;
}

static void send_to(struct order *order, struct connection *connection)
{
	Kprof__Order message;
	bool is_due;
	if (order->message) {
		message = *order->message;
		is_due = order->chosen(connection->identity.source, order->context);
		if (is_due)
			enforcement_adapt_order(connection, &message);
	} else {
		is_due = enforcement_update(connection, &message);
		order->results->still_untraced +=
			connection->enforcement.untraced && !connection->enforcement.excluded;
	}
	if (is_due && send_and_await(order, connection, &message) < 0)
		order->rc = -ENOMEM;
}

void orders_enforce_policy(struct connection *connection)
{
	Kprof__Order message;
	if (takes_orders(connection) && enforcement_update(connection, &message))
		send_numbered(connection, ++connection->ingest->last_order_id, &message);
}

static void send_order(struct loop_task *task)
{
	struct order *order = CONTAINER_OF(task, struct order, task);
	order->id = ++order->ingest->last_order_id;
	for (struct quota *quota = order->ingest->quotas; quota; quota = quota->hh.next)
		for (struct connection *connection = quota->connections; connection;
		     connection = connection->next)
			if (takes_orders(connection))
				send_to(order, connection);
	uv_timer_init(order->ingest->loop, &order->timer);
	uv_timer_start(&order->timer, on_timeout, ORDER_TIMEOUT_MS, 0);
	close_if_answered(order);
}

int ingest_order(struct ingest *ingest, const Kprof__Order *message, source_chooser *chosen,
		 const void *context, struct order_results *results)
{
	*results = (struct order_results){0};
	struct order order = {.task.run = send_order,
			      .ingest = ingest,
			      .message = message,
			      .chosen = chosen,
			      .context = context,
			      .results = results};
	sem_init(&order.over, 0, 0);
	loop_queue_post(ingest->loop_queue, &order.task);
	while (sem_wait(&order.over) < 0)
		continue;
	sem_destroy(&order.over);
	return order.rc;
}

int ingest_enforce_policy(struct ingest *ingest, struct order_results *results)
{
	return ingest_order(ingest, NULL, NULL, NULL, results);
}

void order_results_release(struct order_results *results)
{
	for (size_t i = 0; i < results->count; i++)
		kprof__order_result__free_unpacked(results->results[i], NULL);
	free(results->results);
	*results = (struct order_results){0};
}

static struct awaited_answer *find_awaited(const struct connection *connection, uint64_t id)
{
	struct awaited_answer *awaited = connection->awaited;
	while (awaited && awaited->order->id != id)
		awaited = awaited->next;
	return awaited;
}

bool orders_is_awaited(const struct connection *connection, uint64_t id)
{
	return find_awaited(connection, id) != NULL;
}

void orders_take_answer(struct connection *connection, Kprof__OrderDone *done)
{
	struct awaited_answer *awaited = find_awaited(connection, done->id);
	if (!awaited)
		return;
	awaited->result->done = true;
	awaited->result->n_unfinished = done->n_unfinished;
	awaited->result->unfinished = done->unfinished;
	done->n_unfinished = 0;
	done->unfinished = NULL;
	stop_waiting(awaited);
}

void orders_abandon(struct connection *connection)
{
	struct awaited_answer *awaited, *next;
	DL_FOREACH_SAFE (connection->awaited, awaited, next) {
		/* A program that has exited cleanly has sent all that it had. */
		awaited->result->done =
			connection->sent_last_batch && connection->disconnect.committed;
		stop_waiting(awaited);
	}
}
