/* Tests how a socket's bytes are split into messages. */
#include <errno.h>
#include <string.h>

#include "proto/common.pb-c.h"
#include "proto/wire/frame.h"
#include "tests/unit/unit.h"

static void feed(struct frame_reader *reader, const void *data, size_t bytes)
{
	memcpy(frame_reader_space(reader, bytes), data, bytes);
	frame_reader_filled(reader, bytes);
}

START_TEST(frames_come_whole_however_the_stream_is_cut)
{
	struct buffer stream = {0};
	Kprof__Error message = KPROF__ERROR__INIT;
	message.message = "some text";
	for (message.code = 0; message.code < 300; message.code++)
		ck_assert_int_eq(frame_append(&stream, &message.base), 0);

	struct frame_reader reader = {0};
	uint32_t seen = 0;
	for (size_t at = 0; at < stream.length; at += (size_t)_i) {
		size_t left = stream.length - at;
		feed(&reader, stream.data + at, left < (size_t)_i ? left : (size_t)_i);
		struct cursor payload;
		while (frame_reader_next(&reader, 100, &payload) == 0) {
			Kprof__Error *got =
				kprof__error__unpack(NULL, payload.remaining, payload.data);
			ck_assert_uint_eq(got->code, seen++);
			kprof__error__free_unpacked(got, NULL);
		}
	}
	ck_assert_uint_eq(seen, 300);
	ck_assert_uint_eq(frame_reader_pending(&reader), 0);
	frame_reader_release(&reader);
	buffer_release(&stream);
}
END_TEST

START_TEST(a_huge_length_is_refused_before_its_bytes_come)
{
	struct frame_reader reader = {0};
	struct cursor payload;
	feed(&reader, "\xff\xff\xff\xff", 4);
	ck_assert_int_eq(frame_reader_next(&reader, 1000, &payload), -EMSGSIZE);
	frame_reader_release(&reader);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, frames_come_whole_however_the_stream_is_cut, 1, 40);
	tcase_add_test(tests, a_huge_length_is_refused_before_its_bytes_come);
}
