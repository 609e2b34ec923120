#include <criterion/criterion.h>
#include <string.h>

#include "gossip/wire/wire.h"

TestSuite(wire, .timeout = 600);

static char frame[RUMOR_MAX_FRAME];
static rumor_record records[RUMOR_MAX_RECORDS];

static rumor_wire_result decode(const char *bytes, size_t size) {
    rumor_message message;
    return rumor_wire_decode((rumor_span){bytes, size}, &message, records);
}

static size_t encode_example(rumor_record record) {
    rumor_message message = {.type = RUMOR_MSG_CHUNK,
                             .job = UINT64_MAX,
                             .from = 7,
                             .budget = 600000,
                             .records = &record,
                             .record_count = 1,
                             .chunk = {300, 2, 9, {"a\0b", 3}}};
    return rumor_wire_encode(&message, frame, sizeof frame);
}

static const rumor_record member = {.id = 9,
                                    .state = RUMOR_SUSPECT,
                                    .result.digest = 5,
                                    .anchors = {1, 2},
                                    .name = {"b", 1},
                                    .addresses = {"b:7600,[::1]:1", 14}};

Test(wire, a_message_comes_back_as_it_was_sent) {
    rumor_message got;
    cr_assert_eq(rumor_wire_decode((rumor_span){frame, encode_example(member)}, &got, records),
                 RUMOR_WIRE_OK);
    cr_assert(got.type == RUMOR_MSG_CHUNK && got.job == UINT64_MAX && got.from == 7 &&
              got.budget == 600000);
    cr_assert(got.chunk.serial == 300 && got.chunk.index == 2 && got.record_count == 1);
    cr_assert(rumor_span_equal(got.chunk.bytes, (rumor_span){"a\0b", 3}));
    cr_assert(records[0].id == 9 && records[0].state == RUMOR_SUSPECT &&
              records[0].anchors[1] == 2);
    cr_assert(rumor_span_equal(records[0].addresses, member.addresses));
}

Test(wire, every_cut_and_any_trailing_byte_is_malformed) {
    size_t size = encode_example(member);
    for (size_t cut = 0; cut < size; cut++)
        cr_assert_eq(decode(frame, cut), RUMOR_WIRE_MALFORMED, "cut at %zu", cut);
    cr_assert_eq(decode(frame, size + 1), RUMOR_WIRE_MALFORMED);
}

Test(wire, fields_past_their_limits_are_malformed) {
    static const char long_name[RUMOR_MAX_NAME + 1] = "x";
    rumor_record bad[] = {member, member, member, member, member};
    bad[0].id = 0;
    bad[1].state = RUMOR_LEFT + 1;
    bad[2].rows = RUMOR_MAX_COUNT + 1;
    bad[3].name = (rumor_span){long_name, sizeof long_name};
    bad[4].addresses = rumor_span_of("eth0;b:7600"); /* ZeroMQ's syntax for a source address. */
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        cr_assert_eq(decode(frame, encode_example(bad[i])), RUMOR_WIRE_MALFORMED, "case %zu", i);
}

/* Given to msgpack-c as they are, these would make it reserve gigabytes; ASan aborts on that. */
Test(wire, huge_claimed_sizes_are_malformed) {
    cr_assert_eq(decode("\xdd\xff\xff\xff\xff", 5), RUMOR_WIRE_MALFORMED);
    cr_assert_eq(decode("\x95\xdd\xff\xff\xff\xff", 6), RUMOR_WIRE_MALFORMED);
    cr_assert_eq(decode("\x95\x04\xdf\xff\xff\xff\xff", 7), RUMOR_WIRE_MALFORMED);
    cr_assert_eq(decode("\x95\x04\xc6\xff\xff\xff\xff", 7), RUMOR_WIRE_MALFORMED);
}

Test(wire, another_version_is_recognised_whatever_follows) {
    rumor_message got;
    cr_assert_eq(rumor_wire_decode((rumor_span){"\x97\x01\x05\xc1\xc1", 5}, &got, records),
                 RUMOR_WIRE_OTHER_VERSION);
    cr_assert(got.version == 1 && got.type == 5);
    size_t size =
        rumor_wire_encode(&(rumor_message){.type = RUMOR_MSG_VERSION}, frame, sizeof frame);
    cr_assert(rumor_span_equal((rumor_span){frame, size}, (rumor_span){"\x92\x04\x00", 3}));
}

Test(wire, the_largest_table_page_fits_in_a_frame) {
    static char text[RUMOR_MAX_ADDRESSES];
    static rumor_record page[RUMOR_MAX_RECORDS];
    memset(text, 'a', sizeof text);
    const uint64_t big = RUMOR_MAX_COUNT;
    for (size_t i = 0; i < RUMOR_MAX_RECORDS; i++)
        page[i] = (rumor_record){big,
                                 big,
                                 RUMOR_LEFT,
                                 big,
                                 big,
                                 big,
                                 big,
                                 big,
                                 big,
                                 big,
                                 UINT8_MAX,
                                 big,
                                 {big, big, big},
                                 1,
                                 {big, big},
                                 {text, RUMOR_MAX_NAME},
                                 {text, sizeof text},
                                 1,
                                 1,
                                 1,
                                 big,
                                 {text, RUMOR_MAX_BADGE},
                                 {text, RUMOR_SIGNATURE_BYTES}};
    rumor_message sync = {
        .type = RUMOR_MSG_SYNC, .from = 1, .records = page, .record_count = RUMOR_MAX_RECORDS};
    cr_assert_eq(decode(frame, rumor_wire_encode(&sync, frame, sizeof frame)), RUMOR_WIRE_OK);
    cr_assert_eq(rumor_wire_encode(&sync, frame, 1000), 0);
}
