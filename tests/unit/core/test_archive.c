/* The bytes of an archive, and that no damage to them goes unnoticed. */
#include "tests/unit/core/trial.h"

static void test_the_bytes_are_as_documented([[maybe_unused]] void **state)
{
    struct bytes bytes = {};
    struct archive archive = archive_create(&bytes);
    archive_prefix(&archive, "%s.", "a");
    archive_put(&archive, "w", DTYPE_F32, SHAPE(1, 2), (float[]){1, -2});
    archive_finish(&archive);
    static const char expected[] = "DSCA\1\0\0\0"
                                   "\3a.w\3\2"
                                   "\1\0\0\0\0\0\0\0"
                                   "\2\0\0\0\0\0\0\0"
                                   "\10\0\0\0\0\0\0\0"
                                   "\0\0\x80\x3f\0\0\0\xc0";
    assert_int_equal(bytes.size, sizeof expected - 1 + sizeof(uint64_t));
    assert_memory_equal(bytes.data, expected, sizeof expected - 1);

    archive = archive_open(cursor_of(&bytes));
    assert_false(archive_has(&archive, "w"));
    assert_true(shape_equal(archive_get(&archive, "a.w", DTYPE_F32).shape, SHAPE(1, 2)));
    assert_false(archive.failed);
    archive_get(&archive, "a.w", DTYPE_U32);
    assert_true(archive.failed);
    bytes_clear(&bytes);
}

static void test_a_network_loads_whole_and_with_no_bit_flipped([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new((struct trial_size){
        .rows = 1, .dense = 2, .hidden = {1, {3}}, .outputs = 2, .activation = LAYER_TANH});
    struct error error;
    struct bytes bytes = {};
    network_save(trial->start, &bytes);
    struct network *network = network_load(cursor_of(&bytes), &error);
    assert_true(architecture_equal(&network->architecture, &trial->start->architecture));
    assert_memory_equal(network->parameters, trial->start->parameters, 17 * sizeof(float));
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        bytes.data[bit / 8] ^= 1 << bit % 8;
        assert_null(network_load(cursor_of(&bytes), &error));
        bytes.data[bit / 8] ^= 1 << bit % 8;
    }
    network_free(network);
    bytes_clear(&bytes);
    trial_free(trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_bytes_are_as_documented),
        cmocka_unit_test(test_a_network_loads_whole_and_with_no_bit_flipped),
    };
    return cmocka_run_group_tests_name("archive", tests, nullptr, nullptr);
}
