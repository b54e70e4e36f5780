/*
 * Builds short names. A short name is the operation inside a kernel's wrappers, with the template
 * arguments that tell it apart, and then the wrappers in square brackets.
 */
#include "daemon/names/short_name.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "daemon/names/wrappers.h"
#include "proto/util/hash.h"

/* This many levels of template arguments are shown, which also bounds the recursion and time. */
#define ARGUMENT_LEVELS 3
#define CUT_MARK_BYTES (sizeof("...#0000") - 1)

/* A name that is being built. It can hold one byte too many, which shows that it must be cut. */
struct draft {
	char text[SHORT_NAME_MAX_BYTES + 2];
	size_t length;
};

/* These names mean nothing without their namespace or class. */
static const char *const vague_names[] = {
	"kernel", "Kernel", "globalKernel", "run",      "apply",   "main",    "forward", "backward",
	"type",   "Params", "Policy*",      "dispatch", "combine", "barrier", NULL};
/* So does a name made of these words alone, such as GemmKernel, unless it has template arguments.
 */
static const char *const vague_words[] = {"kernel",  "gemm",    "conv",     "attention", "device",
					  "global",  "impl",    "main",     "run",       "launch",
					  "entry",   "forward", "backward", "fwd",       "bwd",
					  "functor", "op",      "_",        NULL};

static bool is_vague(const struct term *term)
{
	for (const char *const *vague = vague_names; *vague; vague++)
		if (syntax_matches(term->name, *vague))
			return true;
	struct slice rest = term->name;
	for (const char *const *word = vague_words; *word;) {
		size_t length = strlen(*word);
		if (length <= rest.length && strncasecmp(rest.text, *word, length) == 0) {
			rest = (struct slice){rest.text + length, rest.length - length};
			word = vague_words;
		} else {
			word++;
		}
	}
	return rest.length == 0 && term->arguments.length == 0;
}

static bool is_full(const struct draft *draft)
{
	return draft->length > SHORT_NAME_MAX_BYTES;
}

static void add_slice(struct draft *draft, struct slice slice)
{
	for (size_t i = 0; i < slice.length && !is_full(draft); i++)
		draft->text[draft->length++] = slice.text[i];
	draft->text[draft->length] = '\0';
}

static void add(struct draft *draft, const char *text)
{
	add_slice(draft, (struct slice){text, strlen(text)});
}

static void add_term(struct draft *draft, const struct term *term, int levels);

/*
 * Adds template arguments. It leaves out the one at `skipped`, boilerplate, a type that repeats the
 * one before it, and a lone float.
 */
static void add_arguments(struct draft *draft, struct slice list, const char *skipped, int levels)
{
	struct draft all = {0}, previous = {0};
	struct slice item;
	while (levels > 0 && !is_full(&all) && syntax_next_item(&list, &item)) {
		struct term argument;
		syntax_read_argument(item, &argument);
		if (item.text == skipped || wrappers_is_boilerplate(&argument))
			continue;
		struct draft one = {0};
		add_term(&one, &argument, levels - 1);
		if (!wrappers_is_value(&argument) && strcmp(one.text, previous.text) == 0)
			continue;
		add(&all, all.length > 0 ? "," : "");
		add(&all, one.text);
		previous = one;
	}
	if (all.length == 0 || strcmp(all.text, "float") == 0)
		return;
	add(draft, "<");
	add(draft, all.text);
	add(draft, ">");
}

static void add_term(struct draft *draft, const struct term *term, int levels)
{
	if (term->scope.length > 0 && is_vague(term)) {
		add_slice(draft, term->scope);
		add(draft, "::");
	}
	add_slice(draft, term->name);
	/* PyTorch makes a lambda per element type, and only its parameters say which. */
	bool is_template = term->arguments.length > 0;
	add_arguments(draft, is_template ? term->arguments : term->lambda_parameters, NULL, levels);
	if (term->lambda_number.length > 0 && !syntax_matches(term->lambda_number, "1")) {
		add(draft, "#");
		add_slice(draft, term->lambda_number);
	}
}

/* Wrappers come after the operation, so that a narrow column loses them first. */
static void add_wrappers(struct draft *draft, const struct unwrapped *kernel)
{
	bool any = false;
	for (size_t i = 0; i < kernel->depth; i++) {
		const struct layer *layer = &kernel->layers[i];
		if (!layer->wrapper->short_form)
			continue;
		add(draft, any ? " " : " [");
		add(draft, layer->wrapper->short_form);
		add_arguments(draft, layer->arguments, layer->content, 1);
		any = true;
	}
	add(draft, any ? "]" : "");
}

/* Names that differ only in the part that is cut off still differ in the mark. */
static void cut(struct draft *draft, const char *name)
{
	size_t length = SHORT_NAME_MAX_BYTES - CUT_MARK_BYTES;
	while (length > 0 && ((unsigned char)draft->text[length] & 0xc0) == 0x80)
		length--;
	snprintf(draft->text + length, CUT_MARK_BYTES + 1, "...#%04x",
		 (unsigned)(XXH3_64bits(name, strlen(name)) >> 48));
}

char *short_name(const char *name)
{
	struct term function;
	struct unwrapped kernel;
	struct draft draft = {0};
	syntax_read_function(name, &function);
	wrappers_remove(&function, &kernel);
	add_term(&draft, &kernel.operation, ARGUMENT_LEVELS);
	add_wrappers(&draft, &kernel);
	if (is_full(&draft))
		cut(&draft, name);
	return strdup(draft.text);
}

char *base_name(const char *name)
{
	struct term function;
	syntax_read_function(name, &function);
	return strndup(function.path.text, function.path.length);
}
