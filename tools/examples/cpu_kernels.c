/*
 * Shows how a runtime records its own kernels: a small neural network runs on the CPU, and is timed
 * through the C API.
 *
 *     cc -O2 cpu_kernels.c -lkprof -lm -o cpu_kernels
 *     kprofctl run -- ./cpu_kernels
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <kprof.h>

enum {
	STEPS = 200,
	ROWS = 32,
	WIDTH = 128
};

static float input[ROWS][WIDTH], weights[WIDTH][WIDTH], activations[ROWS][WIDTH];
static float product[ROWS][WIDTH];

static void gemm(void)
{
	memset(product, 0, sizeof(product));
	for (int row = 0; row < ROWS; row++)
		for (int k = 0; k < WIDTH; k++)
			for (int column = 0; column < WIDTH; column++)
				product[row][column] += activations[row][k] * weights[k][column];
}

static void add_relu(void)
{
	for (int row = 0; row < ROWS; row++)
		for (int column = 0; column < WIDTH; column++)
			activations[row][column] =
				fmaxf(activations[row][column] + product[row][column], 0);
}

static void softmax(void)
{
	for (int row = 0; row < ROWS; row++) {
		float *values = activations[row], largest = 0, sum = 0;
		for (int column = 0; column < WIDTH; column++)
			largest = fmaxf(largest, values[column]);
		for (int column = 0; column < WIDTH; column++)
			sum += values[column] = expf(values[column] - largest);
		for (int column = 0; column < WIDTH; column++)
			values[column] /= sum;
	}
}

static void launch(const char *name, void (*function)(void))
{
	struct kprof_kernel kernel = {.size = sizeof(kernel), .name = name};
	kernel.start_ns = kprof_clock_ns();
	function();
	kernel.end_ns = kprof_clock_ns();
	kprof_kernel_record(&kernel);
}

static void load_input(void)
{
	struct kprof_transfer copy = {.size = sizeof(copy),
				      .bytes = sizeof(input),
				      .from = KPROF_MEMORY_PAGEABLE,
				      .to = KPROF_MEMORY_PAGEABLE};
	copy.start_ns = kprof_clock_ns();
	memcpy(activations, input, sizeof(input));
	copy.end_ns = kprof_clock_ns();
	kprof_copy_record(&copy);
}

int main(void)
{
	for (int i = 0; i < WIDTH * WIDTH; i++) {
		weights[i / WIDTH][i % WIDTH] = sinf((float)i) / WIDTH;
		input[i / WIDTH % ROWS][i % WIDTH] = cosf((float)i);
	}
	struct kprof_device cpu = {.size = sizeof(cpu), .name = "CPU"};
	kprof_device_describe(&cpu);

	for (int step = 0; step < STEPS; step++) {
		load_input();
		for (int layer = 0; layer < 2; layer++) {
			launch("gemm", gemm);
			launch("add_relu", add_relu);
		}
		launch("softmax", softmax);
	}
	/* What is still buffered is sent at exit. */
	printf("%d steps on the CPU; the first output is %.4f\n", STEPS, activations[0][0]);
	return 0;
}
