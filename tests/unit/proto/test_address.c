/* Tests the splitting of HOST:PORT. */
#include <errno.h>
#include <stdio.h>

#include "proto/util/address.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

static const struct {
	const char *text;
	const char *host;
	bool bracketed;
	uint16_t port;
} valid[] = {
	{"127.0.0.1:9477", "127.0.0.1", false, 9477},
	{"localhost:0", "localhost", false, 0},
	{":65535", "", false, 65535},
	{"[::]:080", "::", true, 80},
	{"[fe80::1%lo]:1", "fe80::1%lo", true, 1},
};

static const char *const invalid[] = {"",        "9477",   "host:", "host:http", "host:65536",
				      "host:-1", "::1:80", "[::1]", "[::1:80"};

START_TEST(an_address_is_a_host_and_a_port)
{
	struct address address;
	ck_assert_int_eq(address_parse(valid[_i].text, &address), 0);
	ck_assert_str_eq(address.host, valid[_i].host);
	ck_assert_int_eq(address.bracketed, valid[_i].bracketed);
	ck_assert_uint_eq(address.port, valid[_i].port);
}
END_TEST

START_TEST(other_text_is_refused)
{
	struct address address;
	ck_assert_int_eq(address_parse(invalid[_i], &address), -EINVAL);
}
END_TEST

START_TEST(too_long_a_host_is_refused_and_not_cut)
{
	struct address address;
	char text[NI_MAXHOST + sizeof(":80")];
	snprintf(text, sizeof(text), "%0*d:80", NI_MAXHOST, 0);
	ck_assert_int_eq(address_parse(text, &address), -EINVAL);
	ck_assert_int_eq(address_parse(text + 1, &address), 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_address_is_a_host_and_a_port, 0, ARRAY_LENGTH(valid));
	tcase_add_loop_test(tests, other_text_is_refused, 0, ARRAY_LENGTH(invalid));
	tcase_add_test(tests, too_long_a_host_is_refused_and_not_cut);
}
