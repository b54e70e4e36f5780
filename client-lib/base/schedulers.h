/* What Slurm and Kubernetes tell a process about its job, where no single variable says it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A name in Kubernetes has at most 253 characters. */
#define SCHEDULER_TEXT_BYTES 256

/* Returns whether the variable holds a rank, and then sets *rank. Any other value is logged. */
bool rank_from_variable(const char *name, uint32_t *rank);

/* Each returns whether the scheduler gives this process a rank, and then sets *rank. */
bool slurm_rank(uint32_t *rank);
bool kubernetes_rank(uint32_t *rank);

/*
 * Returns whether the array's variables are known to be another job's. Slurm passes them on to a
 * plain job that a task of an array submits.
 */
bool slurm_array_is_inherited(void);

/*
 * Returns the name of the pod's Indexed Job, or else that of the pod, or NULL outside a pod. The
 * text is in `room` or in the environment.
 */
const char *kubernetes_job(char room[SCHEDULER_TEXT_BYTES]);
/* Reads the namespace that is mounted with a pod's service account. Returns false if none is. */
bool kubernetes_read_namespace(char namespace[SCHEDULER_TEXT_BYTES]);
