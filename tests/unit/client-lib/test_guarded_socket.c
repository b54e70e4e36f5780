/* Tests that the library's socket leaves the program's own descriptors alone. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client-lib/sender/guarded_socket.h"
#include "tests/unit/client-lib/peer.h"
#include "tests/unit/unit.h"

START_TEST(a_reused_number_is_not_written_read_or_closed)
{
	struct peer *peer = peer_new();
	struct guarded_socket guarded = {0};
	ck_assert_int_eq(guarded_socket_connect(&guarded, peer->dir), 0);
	int pair[2];
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
	int number = dup2(pair[0], guarded.fd);
	ck_assert_int_eq(write(pair[1], "p", 1), 1);

	char byte = 'k';
	struct iovec vector = {.iov_base = &byte, .iov_len = 1};
	ck_assert_int_eq(guarded_socket_send(&guarded, &vector, 1), -EBADF);
	ck_assert_int_eq(guarded_socket_receive(&guarded, &byte, 1, &(int){0}), -EBADF);
	guarded_socket_close(&guarded);

	ck_assert_int_eq(read(number, &byte, 1), 1);
	ck_assert_int_eq(byte, 'p');
	ck_assert_int_eq(read(pair[1], &byte, 1), -1);
	peer_free(peer);
}

START_TEST(the_socket_leaves_the_low_numbers_free_and_does_not_survive_exec)
{
	struct peer *peer = peer_new();
	close(STDIN_FILENO);
	struct guarded_socket guarded = {0};
	ck_assert_int_eq(guarded_socket_connect(&guarded, peer->dir), 0);
	ck_assert_int_eq(fcntl(guarded.fd, F_GETFD), FD_CLOEXEC);
	ck_assert_int_eq(open("/dev/null", O_RDONLY), STDIN_FILENO);

	int number = guarded.fd;
	guarded_socket_close(&guarded);
	ck_assert_int_eq(fcntl(number, F_GETFD), -1);
	peer_free(peer);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_reused_number_is_not_written_read_or_closed);
	tcase_add_test(tests, the_socket_leaves_the_low_numbers_free_and_does_not_survive_exec);
}
