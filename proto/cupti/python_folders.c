/* Lists the folders that a Python imports from, by the rules with which it builds sys.path. */
#include "proto/cupti/python_folders.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* It holds several paths, so it lives on the heap: the program's thread may have a small stack. */
struct search {
	const struct python *python;
	python_folder_test *test;
	void *context;
	/* This is the folder of the virtual environment, or "" if there is none. */
	char environment[PATH_MAX];
	/* The user's and the installation's packages can be imported. */
	bool sees_system;
	/* This is the folder of the installation, such as /usr. */
	char prefix[PATH_MAX];
	char scratch[PATH_MAX];
};

bool python_describe(struct python *python, const char *executable, const char *version)
{
	if (strncmp(version, "3.", 2) != 0)
		return false;
	snprintf(python->executable, sizeof(python->executable), "%s", executable);
	snprintf(python->version, sizeof(python->version), "3.%.*s%s",
		 (int)strspn(version + 2, "0123456789"), version + 2,
		 strstr(version, "free-threading") ? "t" : "");
	return true;
}

static bool is_this_program(const char *path)
{
	char *given = path && strchr(path, '/') ? realpath(path, NULL) : NULL;
	char *running = given ? realpath("/proc/self/exe", NULL) : NULL;
	bool same = running && strcmp(given, running) == 0;
	free(given);
	free(running);
	return same;
}

/*
 * /proc/self/exe has its links resolved, so it leads out of a virtual environment. For a script
 * such as torchrun, argv[0] is the interpreter of its first line. For a bare `python`, the kernel
 * has kept the path that the shell found.
 */
static const char *executable_as_started(void)
{
	const char *executed = (char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
	if (is_this_program(program_invocation_name))
		return program_invocation_name;
	return is_this_program(executed) ? executed : "/proc/self/exe";
}

bool python_of_process(struct python *python)
{
	/* Python allows this call from any thread, even before it is initialised. */
	const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
	return get_version && python_describe(python, executable_as_started(), get_version());
}

static void go_up(char *path, int levels)
{
	for (; levels > 0; levels--) {
		char *slash = strrchr(path, '/');
		if (slash)
			*slash = '\0';
		else
			memcpy(path, ".", 2);
	}
}

/* Returns the value if the line is "KEY = VALUE". */
static char *value_of(char *line, const char *key)
{
	size_t length = strlen(key);
	if (strncmp(line, key, length) != 0 || !strspn(line + length, " ="))
		return NULL;
	line[strcspn(line, "\r\n")] = '\0';
	return line + length + strspn(line + length, " =");
}

/* Keeps search->environment if it is a virtual environment, and otherwise empties it. */
static bool read_environment(struct search *search)
{
	char *line = search->scratch;
	bool fits = snprintf(line, PATH_MAX, "%s/pyvenv.cfg", search->environment) < PATH_MAX;
	FILE *file = fits ? fopen(line, "re") : NULL;
	if (!file) {
		*search->environment = '\0';
		return false;
	}
	while (fgets(line, PATH_MAX, file)) {
		const char *value = value_of(line, "include-system-site-packages");
		if (value)
			search->sees_system = strcasecmp(value, "true") == 0;
		value = value_of(line, "home");
		if (value) {
			snprintf(search->prefix, PATH_MAX, "%s", value);
			go_up(search->prefix, 1);
		}
	}
	fclose(file);
	return true;
}

/* Writes the site-packages that a loaded object lies in. Returns false if it lies in none. */
static bool packages_of(const struct dl_phdr_info *object, char folder[PATH_MAX])
{
	const char *path = object->dlpi_name ? object->dlpi_name : "";
	const char *found = strstr(path, "/site-packages/");
	if (!found)
		found = strstr(path, "/dist-packages/");
	if (found)
		snprintf(folder, PATH_MAX, "%.*s", (int)(strchr(found + 1, '/') - path), path);
	return found;
}

static int read_environment_of_module(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	struct search *search = data;
	if (!packages_of(object, search->environment))
		return false;
	go_up(search->environment, 3);
	return read_environment(search);
}

static void find_roots(struct search *search)
{
	search->sees_system = true;
	if (realpath(search->python->executable, search->prefix))
		go_up(search->prefix, 2);
	else
		*search->prefix = '\0';

	/*
	 * The executable's path leads nowhere if the program has changed its title, or if it is
	 * relative and the program has changed folders. A loaded module's path then serves.
	 */
	snprintf(search->environment, PATH_MAX, "%s", search->python->executable);
	go_up(search->environment, 2);
	if (!read_environment(search))
		dl_iterate_phdr(read_environment_of_module, search);

	const char *home = secure_getenv("PYTHONHOME");
	if (home && *home)
		snprintf(search->prefix, PATH_MAX, "%.*s", (int)strcspn(home, ":"), home);
}

__attribute__((format(printf, 2, 3))) static bool try_folder(struct search *search,
							     const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(search->scratch, PATH_MAX, format, arguments);
	va_end(arguments);
	return length < PATH_MAX && search->test(search->scratch, search->context);
}

static bool try_python_path(struct search *search)
{
	const char *list = secure_getenv("PYTHONPATH");
	while (list && *(list += strspn(list, ":"))) {
		int length = (int)strcspn(list, ":");
		if (try_folder(search, "%.*s", length, list))
			return true;
		list += length;
	}
	return false;
}

/* Red Hat's Python has lib64, and Debian's has dist-packages. */
static bool try_root(struct search *search, const char *root, const char *below)
{
	const char *version = search->python->version;
	return try_folder(search, "%s%s/lib/python%s/site-packages", root, below, version) ||
	       try_folder(search, "%s%s/lib64/python%s/site-packages", root, below, version) ||
	       try_folder(search, "%s%s/lib/python%s/dist-packages", root, below, version);
}

static bool try_user(struct search *search)
{
	const char *off = secure_getenv("PYTHONNOUSERSITE");
	const char *base = secure_getenv("PYTHONUSERBASE");
	const char *home = secure_getenv("HOME");
	if (off && *off && strcmp(off, "0") != 0)
		return false;
	if (base && *base)
		return try_root(search, base, "");
	return home && try_root(search, home, "/.local");
}

static bool try_installation(struct search *search)
{
	const char *prefix = search->prefix;
	return try_root(search, prefix, "/local") || try_root(search, prefix, "") ||
	       try_folder(search, "%s/lib/python3/dist-packages", prefix);
}

static bool try_conda(struct search *search)
{
	return snprintf(search->scratch, PATH_MAX, "%s/conda-meta", search->prefix) < PATH_MAX &&
	       access(search->scratch, F_OK) == 0 && try_folder(search, "%s/lib", search->prefix);
}

static int try_module(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	struct search *search = data;
	return packages_of(object, search->scratch) &&
	       search->test(search->scratch, search->context);
}

static bool try_all(struct search *search)
{
	if (try_python_path(search))
		return true;
	if (*search->environment && try_root(search, search->environment, ""))
		return true;
	if (search->sees_system &&
	    (try_user(search) || try_installation(search) || try_conda(search)))
		return true;
	/* The program may have added to sys.path itself. */
	return dl_iterate_phdr(try_module, search);
}

bool python_search_folders(const struct python *python, python_folder_test *test, void *context)
{
	struct search *search = calloc(1, sizeof(*search));
	if (!search)
		return false;
	search->python = python;
	search->test = test;
	search->context = context;
	find_roots(search);
	bool found = try_all(search);
	free(search);
	return found;
}
