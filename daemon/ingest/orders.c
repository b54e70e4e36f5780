/* Sends a pause, resume or flush to running programs, and waits for their answers. */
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

static int send_to(struct order *order, struct connection *connection)
{
	Kprof__NumberedOrder numbered = KPROF__NUMBERED_ORDER__INIT;
	numbered.id = order->id;
	numbered.order = (Kprof__Order *)order->message;
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ORDER;
	message.order = &numbered;

	Kprof__OrderResult *result = add_result(order, connection->identity.source);
	struct awaited_answer *awaited = result ? malloc(sizeof(*awaited)) : NULL;
	if (!awaited)
		return -ENOMEM;
	*awaited =
		(struct awaited_answer){.order = order, .connection = connection, .result = result};
	DL_APPEND(connection->awaited, awaited);
	DL_APPEND2(order->awaited, awaited, order_prev, order_next);
	connection_send(connection, &message);
	return 0;
}

static bool takes_order(const struct order *order, const struct connection *connection)
{
	const Kprof__Source *source = connection->identity.source;
	return source && !source->imported && !connection->sent_last_batch &&
	       !connection->is_disconnecting && order->chosen(source, order->context);
}

static void send_order(struct loop_task *task)
{
	struct order *order = CONTAINER_OF(task, struct order, task);
	order->id = ++order->ingest->last_order_id;
	for (struct quota *quota = order->ingest->quotas; quota; quota = quota->hh.next)
		for (struct connection *connection = quota->connections; connection;
		     connection = connection->next)
			if (order->rc == 0 && takes_order(order, connection))
				order->rc = send_to(order, connection);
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
