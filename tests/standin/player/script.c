/* Parses the player's scripts. */
#include "tests/standin/player/script.h"

#include "proto/util/text.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATUS_BAD_SCRIPT 125

struct reader {
	FILE *file;
	const struct command *commands;
	char *text;
	size_t capacity, line;
};

void step_fail(const struct step *step, const char *problem, const char *subject)
{
	warnx("line %zu: %s: %s", step->line, problem, subject);
	_exit(STATUS_BAD_SCRIPT);
}

static char *unescape(char *text)
{
	char *to = text;
	for (const char *from = text; *from; from++) {
		if (from[0] == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2])) {
			*to++ = (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16);
			from += 2;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return text;
}

static void parse_options(struct step *step, char **rest)
{
	char *word;
	for (size_t i = 0; (word = strtok_r(NULL, " \t\n", rest)); i++) {
		char spaced[40];
		const char *key = strsep(&word, "=");
		snprintf(spaced, sizeof(spaced), " %s ", key);
		if (!word || !strstr(step->command->keys, spaced) || i == STEP_MAX_OPTIONS)
			step_fail(step, "not an option of this command", key);
		step->options[i].key = key;
		step->options[i].value = unescape(word);
	}
}

static struct step *parse_step(const struct reader *reader, const char *text)
{
	size_t bytes = strlen(text) + 1;
	struct step *step = calloc(1, sizeof(*step) + bytes);
	if (!step)
		err(STATUS_BAD_SCRIPT, "line %zu", reader->line);
	step->line = reader->line;

	char *rest;
	const char *name = strtok_r(memcpy(step->text, text, bytes), " \t\n", &rest);
	step->command = reader->commands;
	while (step->command->name && strcmp(step->command->name, name) != 0)
		step->command++;
	if (!step->command->name)
		step_fail(step, "not a command", name);
	parse_options(step, &rest);
	return step;
}

static struct step *read_steps(struct reader *reader, const struct step *opener)
{
	struct step *first = NULL, **link = &first;
	while (getline(&reader->text, &reader->capacity, reader->file) > 0) {
		const char *text = reader->text + strspn(reader->text, " \t\n");
		reader->line++;
		if (*text == '\0' || *text == '#')
			continue;
		if (opener && (!strcmp(text, "end\n") || !strcmp(text, "end")))
			return first;
		struct step *step = *link = parse_step(reader, text);
		if (step->command->has_body)
			step->body = read_steps(reader, step);
		link = &step->next;
	}
	if (opener)
		step_fail(opener, "has no end", opener->command->name);
	return first;
}

struct step *script_read(const char *path, const struct command *commands)
{
	struct reader reader = {.file = fopen(path, "re"), .commands = commands};
	if (!reader.file)
		err(STATUS_BAD_SCRIPT, "%s", path);
	struct step *first = read_steps(&reader, NULL);
	free(reader.text);
	fclose(reader.file);
	return first;
}

void script_play(const struct step *first)
{
	for (const struct step *step = first; step; step = step->next)
		step->command->play(step);
}

const char *step_text(const struct step *step, const char *key)
{
	for (size_t i = 0; i < STEP_MAX_OPTIONS && step->options[i].key; i++)
		if (!strcmp(step->options[i].key, key))
			return step->options[i].value;
	return NULL;
}

uint64_t step_number(const struct step *step, const char *key, uint64_t fallback)
{
	const char *text = step_text(step, key);
	uint64_t value = fallback;
	if (text && text_parse_unsigned(text, UINT64_MAX, &value) < 0)
		step_fail(step, "not a number", text);
	return value;
}

size_t step_choice(const struct step *step, const char *key, const char *const *choices,
		   size_t fallback)
{
	const char *text = step_text(step, key);
	if (!text)
		return fallback;
	for (size_t i = 0; choices[i]; i++)
		if (!strcmp(choices[i], text))
			return i;
	step_fail(step, "not one of the choices", text);
}
