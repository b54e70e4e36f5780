/* Makes or reads the dashboard's token, and checks the token and the host name of requests. */
#include "tools/kprofctl/web/access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/web/web.h"

#define MIN_TOKEN_BYTES 16
#define RANDOM_BYTES 16
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static int make_token(char *token)
{
	unsigned char bytes[RANDOM_BYTES];
	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return report_failure("cannot make a token: %s", strerror(errno));
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(token + 2 * i, 3, "%02x", bytes[i]);
	return STATUS_OK;
}

static int read_token(const char *path, char *token)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return report_failure("cannot open %s: %s", path, strerror(errno));
	struct stat status;
	bool public = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
		      status.st_mode & (S_IROTH | S_IWOTH);
	char text[ACCESS_MAX_TOKEN_BYTES + sizeof("\r\n") + 1] = "";
	size_t length = fread(text, 1, sizeof(text) - 1, file);
	int error = ferror(file) ? errno : 0;
	fclose(file);
	if (error)
		return report_failure("cannot read %s: %s", path, strerror(error));
	if (public)
		return report_failure("%s is open to every user, so its token is no secret: "
				      "make a new one, in a file with mode 600",
				      path);

	/* Only characters that need no escaping in a URL are allowed. */
	size_t bytes = strspn(text, NAME_CHARACTERS);
	if (bytes < MIN_TOKEN_BYTES || bytes > ACCESS_MAX_TOKEN_BYTES ||
	    bytes + strspn(text + bytes, "\r\n") != length)
		return report_failure("%s must hold one line of %d to %d "
				      "letters, digits, '-', '.' or '_', "
				      "such as 'openssl rand -hex 16' prints",
				      path, MIN_TOKEN_BYTES, ACCESS_MAX_TOKEN_BYTES);
	snprintf(token, ACCESS_MAX_TOKEN_BYTES + 1, "%.*s", (int)bytes, text);
	return STATUS_OK;
}

int access_setup(struct access *access, const struct invocation *invocation)
{
	*access = (struct access){.invocation = invocation};
	for (size_t i = 0; i < invocation->use_count; i++) {
		const char *name = invocation->uses[i].value;
		if (invocation->uses[i].flag == WEB_ALLOW_HOST &&
		    (!*name || name[strspn(name, NAME_CHARACTERS)]))
			return report_usage("--allow-host: '%s' is not a bare name "
					    "such as kprof.example.com",
					    name);
	}
	const char *path = invocation_flag(invocation, WEB_TOKEN_FILE);
	return path ? read_token(path, access->token) : make_token(access->token);
}

bool access_takes_token(const struct access *access, const char *given)
{
	size_t length = strlen(access->token);
	if (!given || strlen(given) != length)
		return false;
	volatile unsigned difference = 0;
	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(given[i] ^ access->token[i]);
	return difference == 0;
}

/* Returns whether `text`, which is "NAME" or "NAME:PORT", has that name. */
static bool has_name(const char *text, const char *name)
{
	size_t length = strcspn(text, ":");
	return length > 0 && length == strlen(name) && strncasecmp(text, name, length) == 0;
}

bool access_takes_host(const struct access *access, const char *header)
{
	if (!header)
		return false;
	char name[NI_MAXHOST];
	struct in6_addr address;
	bool v6 = header[0] == '[';
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(header + v6, v6 ? "]" : ":"),
		 header + v6);
	/* The port does not count, since a tunnel has its own. */
	if (inet_pton(v6 ? AF_INET6 : AF_INET, name, &address) == 1 || has_name("localhost", name))
		return true;

	char own[HOST_NAME_MAX + 1] = "";
	if (gethostname(own, sizeof(own) - 1) == 0 && has_name(own, name))
		return true;
	const struct invocation *invocation = access->invocation;
	for (size_t i = 0; i < invocation->use_count; i++)
		if (invocation->uses[i].flag != WEB_TOKEN_FILE &&
		    has_name(invocation->uses[i].value, name))
			return true;
	return false;
}
