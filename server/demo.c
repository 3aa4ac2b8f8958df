#include "server/demo.h"

#include "core/base/random.h"
#include "server/base/log.h"
#include "server/executors/remote/client.h"

#include <glib.h>
#include <math.h>

static const char comparison_request[] =
    "{\"name\": \"four optimizers on a spiral\", "
    "\"job\": {\"dataset\": \"spiral\", \"target\": \"arm\", \"preset\": \"plain\", "
    "\"model\": {\"hidden\": [32, 32]}, \"schedule\": \"cosine\", \"batch_size\": 32, "
    "\"epochs\": 20}, "
    "\"compare\": {\"optimizers\": [\"sgd\", \"momentum\", \"rmsprop\", \"adam\"]}, "
    "\"seeds\": 10}";

/* Three noisy arms that wind around each other, so that no straight line parts them. */
static char *spiral_csv(void)
{
    enum { ROWS = 3000 };
    static const char *const arms[] = {"red", "green", "blue"};
    const size_t arm_count = G_N_ELEMENTS(arms);
    GString *csv = g_string_new("x,y,arm\n");
    for (size_t row = 0; row < ROWS; row++) {
        uint64_t key = random_bits(0, row);
        size_t arm = row % arm_count;
        double radius = 0.1 + random_uniform(key, 0);
        double noise = 0.55 * (random_uniform(key, 1) - random_uniform(key, 2));
        double angle = 2 * G_PI * (radius + ((double)arm + noise) / (double)arm_count);
        g_string_append_printf(csv, "%.4f,%.4f,%s\n", radius * cos(angle), radius * sin(angle),
                               arms[arm]);
    }
    return g_string_free(csv, FALSE);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool wait_for(const struct client *client, json_t **sweep, struct error *error)
{
    g_autofree char *path = g_strdup_printf("/v1/sweeps/%s?wait=10&top=1", text_at(*sweep, "id"));
    while (*sweep && !*text_at(*sweep, "finished_at")) {
        json_decref(*sweep);
        *sweep = client_call(client, path, nullptr, error);
    }
    return *sweep && (g_str_equal(text_at(*sweep, "state"), "succeeded") ||
                      error_set(error, ERROR_CONFLICT, "demo_ended", "its sweep ended as %s",
                                text_at(*sweep, "state")));
}

static void print_contender(const json_t *contender)
{
    double mean = number_at(contender, "mean"), low = NAN, high = NAN;
    json_unpack(json_object_get(contender, "interval"), "[FF]", &low, &high);
    printf("  %-9s  %9g  %.4f +/- %.4f  %7.1f%%  %7.0f  %7.3f\n", text_at(contender, "label"),
           number_at(contender, "learning_rate"), mean, (high - low) / 2,
           100 * number_at(contender, "metric"),
           number_at(json_object_get(contender, "steps_to_target"), "mean"),
           number_at(json_object_get(contender, "seconds_to_target"), "mean"));
}

static void print_comparison(const json_t *comparison)
{
    printf("\nFour optimizers on the generated data set \"spiral\". Each had its learning rate\n"
           "tuned with the same budget, and then ran on the same 10 fresh seeds.\n\n"
           "  %49s to a loss of %.3f\n"
           "  optimizer  best rate    validation loss  accuracy    steps  seconds\n",
           "", number_at(comparison, "target_loss"));
    const json_t *contenders = json_object_get(comparison, "contenders");
    for (size_t i = 0; i < json_array_size(contenders); i++)
        print_contender(json_array_get(contenders, i));
    printf("\n%s\n", text_at(comparison, "summary"));
}

static bool compare_optimizers(const struct client *client, struct error *error)
{
    g_autofree char *csv = spiral_csv();
    json_t *dataset = client_call(client, "/v1/datasets?name=spiral", csv, error);
    json_t *sweep =
        dataset ? client_call(client, "/v1/sweeps", comparison_request, error) : nullptr;
    bool ok = wait_for(client, &sweep, error);
    if (ok)
        print_comparison(json_object_get(sweep, "comparison"));
    json_decref(sweep);
    json_decref(dataset);
    return ok;
}

static void *run_demo(void *argument)
{
    const struct demo *demo = argument;
    const struct client client = {.url = demo->url, .token = demo->token, .local = true};
    struct error error = {};
    json_t *list = client_call(&client, "/v1/datasets?limit=1", nullptr, &error);
    bool fresh = json_array_size(json_object_get(list, "datasets")) == 0;
    if (list && (!fresh || compare_optimizers(&client, &error)))
        printf("\nThe dashboard is at %s/ (Ctrl-C stops the daemon)\n", demo->url);
    else
        log_warning("the demo did not finish: %s", error.detail);
    fflush(stdout);
    json_decref(list);
    return nullptr;
}

void demo_start(struct demo *demo, const struct server *server)
{
    demo->url = g_strdup(server_url(server));
    demo->token = g_strdup(server_token(server));
    demo->started = pthread_create(&demo->thread, nullptr, run_demo, demo) == 0;
}

void demo_finish(struct demo *demo)
{
    if (demo->started)
        pthread_join(demo->thread, nullptr);
    g_free(demo->url);
    g_free(demo->token);
}
