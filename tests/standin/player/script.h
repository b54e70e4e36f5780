/* Scripts, as ../README.md describes them. A mistake in one ends the player with status 125. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STEP_MAX_OPTIONS 20

struct command;

/* A line. Constant once read, so threads may share it. */
struct step {
	const struct command *command;
	size_t line;
	struct {
		const char *key, *value;
	} options[STEP_MAX_OPTIONS];
	struct step *body, *next;
	char text[];
};

struct command {
	const char *name;
	void (*play)(const struct step *step);
	const char *keys; /* of its options, each between spaces */
	bool has_body;
};

/* `commands` ends with one that has no name. The steps are never freed. */
struct step *script_read(const char *path, const struct command *commands);
/* Plays a step and those that follow it. */
void script_play(const struct step *first);

/* NULL if the option is absent. */
const char *step_text(const struct step *step, const char *key);
uint64_t step_number(const struct step *step, const char *key, uint64_t fallback);
/* The place of the option's value among `choices`, which end with NULL. */
size_t step_choice(const struct step *step, const char *key, const char *const *choices,
		   size_t fallback);
_Noreturn void step_fail(const struct step *step, const char *problem, const char *subject);
