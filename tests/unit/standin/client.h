/* A CUPTI client that keeps every buffer, for testing the stand-in. One for each process. */
#pragma once

#include "tests/standin/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#define CLIENT_BUFFER_BYTES 4096
#define CUPTI(function) ((__typeof__(function) *)dlsym(client.cupti, #function))
#define DRIVER(function) ((__typeof__(function) *)dlsym(client.driver, #function))

struct delivery {
	uint8_t *data;
	size_t used;
	pthread_t thread;
};

struct client {
	void *cupti, *driver;
	const struct gpu *gpu;
	size_t requests;
	pthread_t requester;
	struct delivery deliveries[64];
	atomic_size_t delivery_count;
};

extern struct client client;

/* `release` is the folder and file of a stand-in, as "13.0/libcupti.so.13". */
void client_load(const char *release);
/* Loads the stand-in and the driver, enables device and GPU records, and starts CUDA. */
void client_start(const char *release);
/* The delivered records of one kind, in the order in which they came. Gives their number. */
size_t client_records(CUpti_ActivityKind kind, const void **records, size_t capacity);
