/*
 * Makes one of the library's own calls fail: the Nth allocation with FAIL_ALLOCATION=N, or the Nth
 * call on a socket with FAIL_IO=N. A failing write first sends half. Says "fault" on stderr.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static atomic_long allocations_left;
static atomic_long io_left;

static long number_in(const char *variable)
{
	const char *text = getenv(variable);
	return text ? strtol(text, NULL, 10) : 0;
}

static __attribute__((constructor)) void read_faults(void)
{
	allocations_left = number_in("FAIL_ALLOCATION");
	io_left = number_in("FAIL_IO");
}

static bool fails(atomic_long *left, int error)
{
	if (--*left != 0)
		return false;
	fputs("fault\n", stderr);
	errno = error;
	return true;
}

#define WRAP(function, type, parameters, result) \
	__typeof__(function) __real_##function;  \
	__typeof__(function) __wrap_##function;  \
	type __wrap_##function parameters        \
	{                                        \
		return (result);                 \
	}
#define NO_MEMORY fails(&allocations_left, ENOMEM)
#define NO_IO fails(&io_left, ENOBUFS)

static ssize_t send_half(int fd, const struct msghdr *message, int flags)
{
	send(fd, message->msg_iov->iov_base, message->msg_iov->iov_len / 2, flags);
	errno = ENOBUFS;
	return -1;
}

WRAP(malloc, void *, (size_t bytes), NO_MEMORY ? NULL : __real_malloc(bytes))
WRAP(calloc, void *, (size_t count, size_t bytes), NO_MEMORY ? NULL : __real_calloc(count, bytes))
WRAP(reallocarray, void *, (void *old, size_t count, size_t bytes),
     NO_MEMORY ? NULL : __real_reallocarray(old, count, bytes))
WRAP(strdup, char *, (const char *text), NO_MEMORY ? NULL : __real_strdup(text))
WRAP(pthread_create, int,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *data),
     NO_MEMORY ? EAGAIN : __real_pthread_create(thread, attributes, run, data))
WRAP(socket, int, (int domain, int kind, int protocol),
     NO_IO ? -1 : __real_socket(domain, kind, protocol))
WRAP(connect, int, (int fd, __CONST_SOCKADDR_ARG address, socklen_t bytes),
     NO_IO ? -1 : __real_connect(fd, address, bytes))
WRAP(sendmsg, ssize_t, (int fd, const struct msghdr *message, int flags),
     NO_IO ? send_half(fd, message, flags) : __real_sendmsg(fd, message, flags))
WRAP(recvmsg, ssize_t, (int fd, struct msghdr *message, int flags),
     NO_IO ? -1 : __real_recvmsg(fd, message, flags))
