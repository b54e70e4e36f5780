/*
 * A small training job with a slow data loader, for `kprofctl explain` to find. It needs no GPU:
 * four processes fit a linear model on the CPU, average their gradients through shared memory, and
 * report their work through the C API as a GPU runtime would.
 *
 *     cc -O2 cpu_training.c -lkprof -pthread -o cpu_training
 *     kprofctl run -- ./cpu_training       # each batch takes 40 ms to read
 *     kprofctl run -- ./cpu_training 0     # the same with a fast loader
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kprof.h>

enum {
	RANKS = 4,
	STEPS = 50,
	BATCH = 64,
	WIDTH = 128,
	DEFAULT_READ_MS = 40
};

struct batch {
	float inputs[BATCH][WIDTH];
	float targets[BATCH][WIDTH];
};

/* This is all that the ranks share. */
static struct {
	pthread_barrier_t barrier;
	float gradients[RANKS][WIDTH][WIDTH];
} * shared;

static unsigned rank;
static struct batch on_host, on_device;
static float weights[WIDTH][WIDTH], gradient[WIDTH][WIDTH], errors[BATCH][WIDTH], loss;

/* The sleep stands for slow storage. The model is to learn to reverse its input. */
static void load_batch(unsigned read_ms)
{
	KPROF_RANGE_SCOPE("DataLoader", KPROF_CATEGORY_ORDINARY, 0);
	usleep(read_ms * 1000);
	for (int row = 0; row < BATCH; row++)
		for (int i = 0; i < WIDTH; i++)
			on_host.targets[row][WIDTH - 1 - i] = on_host.inputs[row][i] =
				(float)(2 * drand48() - 1);
}

static void upload_batch(void)
{
	struct kprof_transfer copy = {.size = sizeof(copy),
				      .bytes = sizeof(on_host),
				      .from = KPROF_MEMORY_PAGEABLE,
				      .to = KPROF_MEMORY_DEVICE};
	copy.start_ns = kprof_clock_ns();
	on_device = on_host;
	copy.end_ns = kprof_clock_ns();
	kprof_copy_record(&copy);
}

static void gemm_forward(void)
{
	memset(errors, 0, sizeof(errors));
	for (int row = 0; row < BATCH; row++)
		for (int i = 0; i < WIDTH; i++)
			for (int j = 0; j < WIDTH; j++)
				errors[row][j] += on_device.inputs[row][i] * weights[i][j];
}

static void mse_loss(void)
{
	loss = 0;
	for (int row = 0; row < BATCH; row++) {
		for (int j = 0; j < WIDTH; j++) {
			errors[row][j] -= on_device.targets[row][j];
			loss += errors[row][j] * errors[row][j] / (BATCH * WIDTH);
		}
	}
}

static void gemm_backward(void)
{
	memset(gradient, 0, sizeof(gradient));
	for (int row = 0; row < BATCH; row++)
		for (int i = 0; i < WIDTH; i++)
			for (int j = 0; j < WIDTH; j++)
				gradient[i][j] += on_device.inputs[row][i] * errors[row][j];
}

static void all_reduce(void)
{
	memcpy(shared->gradients[rank], gradient, sizeof(gradient));
	memset(gradient, 0, sizeof(gradient));
	pthread_barrier_wait(&shared->barrier);
	for (int other = 0; other < RANKS; other++)
		for (int i = 0; i < WIDTH; i++)
			for (int j = 0; j < WIDTH; j++)
				gradient[i][j] += shared->gradients[other][i][j];
	pthread_barrier_wait(&shared->barrier);
}

static void sgd_update(void)
{
	for (int i = 0; i < WIDTH; i++)
		for (int j = 0; j < WIDTH; j++)
			weights[i][j] -= 0.2F * gradient[i][j] / (RANKS * BATCH);
}

static void launch(const char *name, void (*function)(void))
{
	kprof_kernel_begin(
		&(struct kprof_kernel){.size = sizeof(struct kprof_kernel), .name = name});
	function();
	kprof_kernel_end();
}

static int train(unsigned read_ms)
{
	kprof_rank_set(rank);
	kprof_device_describe(
		&(struct kprof_device){.size = sizeof(struct kprof_device), .name = "CPU"});
	srand48(rank);
	float first_loss = 0;
	for (int step = 0; step < STEPS; step++) {
		load_batch(read_ms);
		upload_batch();
		launch("gemm_forward", gemm_forward);
		launch("mse_loss", mse_loss);
		launch("gemm_backward", gemm_backward);
		launch("all_reduce", all_reduce);
		launch("sgd_update", sgd_update);
		kprof_step();
		first_loss = step ? first_loss : loss;
	}
	if (rank == 0)
		printf("%d steps on %d ranks: the loss fell from %.4f to %.4f\n", STEPS, RANKS,
		       first_loss, loss);
	return 0;
}

static int fail(const char *what)
{
	perror(what);
	return 1;
}

int main(int argc, char **argv)
{
	char *end = "";
	unsigned long read_ms = argc > 1 ? strtoul(argv[1], &end, 10) : DEFAULT_READ_MS;
	if (argc > 2 || *end || read_ms > 1000) {
		fprintf(stderr, "usage: %s [MILLISECONDS TO READ A BATCH, up to 1000]\n", argv[0]);
		return 2;
	}
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		return fail("mmap");
	pthread_barrierattr_t between_processes;
	pthread_barrierattr_init(&between_processes);
	pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &between_processes, RANKS);

	for (rank = 0; rank < RANKS; rank++) {
		pid_t child = fork();
		if (child < 0)
			return fail("fork");
		if (child == 0) {
			/* If one rank fails, the others must not wait at the barrier for ever. */
			prctl(PR_SET_PDEATHSIG, SIGTERM);
			return train((unsigned)read_ms);
		}
	}
	for (int status; wait(&status) > 0;)
		if (status != 0)
			return 1;
	return 0;
}
