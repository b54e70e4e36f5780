/*
 * Scans demangled names. It knows no C++ grammar, only where brackets, words and `::` end. A
 * function's name has these parts:
 *
 *   void at::native::reduce_kernel<512, 1, Op>(Op)
 *        `---------- path -------' `arguments'
 *            `scope' `--- name --'
 *
 * Each function takes the text from `at` up to `end`, and the skip functions return where the next
 * piece starts.
 */
#include "daemon/names/syntax.h"

#include <ctype.h>
#include <string.h>

/* This bounds the attempts to find the end of a return type whose brackets do not match. */
#define MAX_RETURN_TYPE_ENDS 4

static struct slice between(const char *from, const char *to)
{
	return (struct slice){from, (size_t)(to - from)};
}

/*
 * This and is_among run for every byte of a name and mostly end at once, so calling libc would cost
 * more.
 */
static bool starts_with(const char *at, const char *end, const char *prefix)
{
	while (*prefix && at < end && *at == *prefix) {
		at++;
		prefix++;
	}
	return !*prefix;
}

static bool is_among(const char *characters, char c)
{
	while (*characters && *characters != c)
		characters++;
	return *characters != '\0';
}

bool syntax_matches(struct slice slice, const char *pattern)
{
	size_t i = 0;
	while (i < slice.length && pattern[i] != '*' && pattern[i] == slice.text[i])
		i++;
	return pattern[i] == '*' || (pattern[i] == '\0' && i == slice.length);
}

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80;
}

/* An operator's symbol belongs to its word, so that `operator<` opens no bracket. */
static const char *skip_word(const char *at, const char *end)
{
	const char *start = at;
	while (at < end && is_word(*at))
		at++;
	if (!syntax_matches(between(start, at), "operator"))
		return at;

	const char *symbol = at < end && *at == ' ' ? at + 1 : at;
	if (starts_with(symbol, end, "()") || starts_with(symbol, end, "[]"))
		return symbol + 2;
	if (symbol == end || !is_among("<>=!+-*/%&|^~,", *symbol))
		return at;
	for (at = symbol + 1; at < end && is_among(*symbol == '<' ? "<=" : "<>=+-*&|", *at); at++)
		if (*at == '<' && *symbol != '<')
			break;
	if (at < end && *at == '>' && at[-1] == '=')
		at++;
	/* libiberty writes `operator< <int>`. */
	return starts_with(at, end, " <") ? at + 1 : at;
}

/* Skips (), [] or {}. Angle brackets inside them are ignored, since they may be comparisons. */
static const char *skip_brackets(const char *at, const char *end)
{
	for (size_t depth = 0; at < end; at++) {
		if (*at == '(' || *at == '[' || *at == '{')
			depth++;
		else if ((*at == ')' || *at == ']' || *at == '}') && --depth == 0)
			return at + 1;
	}
	return end;
}

/* Skips a word, an arrow, a single character, or anything in (), [] or {}. */
static const char *skip_token(const char *at, const char *end)
{
	if (is_word(*at))
		return skip_word(at, end);
	if (starts_with(at, end, "->"))
		return at + 2;
	if (*at != '(' && *at != '[' && *at != '{')
		return at + 1;

	static const char *const comparisons[] = {"<(", "<<(", "<=(", ">=(", NULL};
	at = skip_brackets(at, end);
	for (const char *const *symbol = comparisons; *symbol; symbol++)
		if (starts_with(at, end, *symbol))
			return at + strlen(*symbol) - 1;
	return at;
}

/* Skips a token, or a whole list of template arguments. */
static const char *skip_unit(const char *at, const char *end)
{
	if (*at != '<')
		return skip_token(at, end);
	for (size_t depth = 0; at < end; at = skip_token(at, end)) {
		if (*at == '<')
			depth++;
		else if (*at == '>' && --depth == 0)
			return at + 1;
	}
	return end;
}

/* Returns the first of these characters that is outside all brackets, or `end`. */
static const char *find_outside(const char *at, const char *end, const char *characters)
{
	while (at < end && !is_among(characters, *at))
		at = skip_unit(at, end);
	return at;
}

static struct slice trim(const char *from, const char *to, const char *characters)
{
	while (from < to && is_among(characters, *from))
		from++;
	while (from < to && is_among(characters, to[-1]))
		to--;
	return between(from, to);
}

/* Returns the content of the bracket that opens at `at`. */
static struct slice inside(const char *at, const char *end)
{
	const char *after = *at == '<' ? skip_unit(at, end) : skip_brackets(at, end);
	bool closed = after > at + 1 && after[-1] == (*at == '<' ? '>' : ')');
	return trim(at + 1, closed ? after - 1 : after, " ");
}

bool syntax_next_item(struct slice *list, struct slice *item)
{
	if (list->length == 0)
		return false;
	const char *end = list->text + list->length;
	const char *comma = find_outside(list->text, end, ",");
	*item = trim(list->text, comma, " ");
	*list = between(comma < end ? comma + 1 : end, end);
	return true;
}

static bool is_lambda(const char *at, const char *end)
{
	return starts_with(at, end, "{lambda(") || starts_with(at, end, "[lambda(");
}

/* Reads `{lambda(float)#2}` or `[lambda(float) (instance 2)]`. */
static void read_lambda(const char *at, const char *end, struct term *term)
{
	const char *parameters = at + strlen("{lambda");
	term->lambda_parameters = inside(parameters, end);
	const char *digits = skip_brackets(parameters, end);
	while (digits < end && !isdigit((unsigned char)*digits))
		digits++;
	const char *after = digits;
	while (after < end && isdigit((unsigned char)*after))
		after++;
	term->lambda_number = between(digits, after);
}

/* Reads one part of a path, such as `name<arguments>(parameters) const`. */
static void read_part(const char *at, const char *end, struct term *term)
{
	const char *after_name = find_outside(at, end, "<([");
	if (after_name == at) /* an anonymous namespace */
		return;
	term->scope = term->name;
	term->name = trim(at, after_name, " ");
	term->path = between(term->path.text, term->name.text + term->name.length);
	while (after_name < end && *after_name == '[') /* an ABI tag */
		after_name = skip_brackets(after_name, end);
	bool has_arguments = after_name < end && *after_name == '<';
	term->arguments = has_arguments ? inside(after_name, end) : (struct slice){0};
}

static void read_path(const char *at, const char *end, struct term *term)
{
	*term = (struct term){.path.text = at};
	while (at < end) {
		const char *colon = find_outside(at, end, ":");
		if (is_lambda(at, colon))
			read_lambda(at, colon, term);
		else if (!starts_with(at, colon, "operator()") &&
			 !starts_with(at, colon, "operator ()"))
			read_part(at, colon, term);
		for (at = colon; at < end && *at == ':';)
			at++;
	}
}

static bool is_anonymous_namespace(const char *at, const char *end)
{
	return starts_with(at, end, "(anonymous namespace)");
}

static bool read_function(const char *name, struct term *term)
{
	const char *end = name + strlen(name);
	const char *start = name; /* after the return type */
	const char *at = find_outside(name, end, " (");
	while (at < end && (*at == ' ' || is_anonymous_namespace(at, end))) {
		if (*at == ' ')
			start = at + 1;
		at = find_outside(skip_unit(at, end), end, " (");
	}
	const char *rest = at < end ? skip_brackets(at, end) : end;
	bool ends_well = rest == end || starts_with(rest, end, "::") ||
			 starts_with(rest, end, " const") || starts_with(rest, end, " [clone") ||
			 starts_with(rest, end, ".kd");
	read_path(start, at, term);

	/* Only a template's name has a return type; other words in front make it free text. */
	bool starts_well = start == name || syntax_matches(between(name, start), "void ");
	bool is_template = term->arguments.text != NULL, has_parameters = at < end;
	bool is_function = has_parameters ? is_template || starts_well : is_template && starts_well;
	if (term->name.length > 0 && ends_well && is_function)
		return true;
	*term = (struct term){.path = between(name, end), .name = between(name, end)};
	return false;
}

bool syntax_read_function(const char *name, struct term *term)
{
	static const char type_end[] = ">::type ";
	bool is_function = read_function(name, term);
	if (is_function && !syntax_matches(term->name, "enable_if*"))
		return true;

	/* Some demanglers write `(a) > (b)` in a return type as `a>b`, which closes its bracket. */
	const char *rest = name;
	for (int i = 0; i < MAX_RETURN_TYPE_ENDS && (rest = strstr(rest, type_end)); i++) {
		struct term function;
		rest += strlen(type_end);
		if (read_function(rest, &function) && function.path.text == rest &&
		    function.arguments.text) {
			*term = function;
			return true;
		}
	}
	return is_function;
}

static struct slice strip_qualifiers(struct slice type)
{
	static const size_t length = sizeof(" const") - 1;
	const char *from = type.text, *to = from + type.length;
	if (starts_with(from, to, "const "))
		from += length;
	/* Nsight gives the function around a lambda its return type. */
	if (starts_with(from, to, "void ") && !starts_with(from, to, "void *"))
		from += strlen("void ");
	type = trim(from, to, " *&");
	if (type.length > length && memcmp(type.text + type.length - length, " const", length) == 0)
		type.length -= length;
	return type;
}

/* `(int)4`, `4ul` and `(Mode)4` all give 4. */
static struct slice read_number(const char *at, const char *end)
{
	if (starts_with(at, end, "(bool)"))
		return end[-1] == '0' ? (struct slice){"false", 5} : (struct slice){"true", 4};
	if (at < end && *at == '(')
		at = skip_brackets(at, end);
	const char *digits = at < end && *at == '-' ? at + 1 : at;
	const char *after = digits;
	while (after < end && isdigit((unsigned char)*after))
		after++;
	return after > digits ? between(at, after) : (struct slice){0};
}

void syntax_read_argument(struct slice argument, struct term *term)
{
	argument = strip_qualifiers(argument);
	const char *end = argument.text + argument.length;
	struct slice number = read_number(argument.text, end);
	if (number.length > 0) {
		*term = (struct term){.path = number, .name = number};
		return;
	}
	read_path(argument.text, end, term);
	if (term->name.length == 0 || syntax_matches(term->name, "decltype"))
		term->path = term->name = argument;
}
