/* A row's time, as a graph takes it: seconds since 1970, in UTC if the model has a zone. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct plant_clock {
    double step;               /* the usual seconds between rows */
    size_t n_changes;
    double *changes, *offsets; /* NULL without a zone. There is one more offset than changes. */
};

/* The numbers in the JSON list that follows a key, or NULL if there is no such key. */
static double *read_list(const char *json, const char *key, size_t *count) {
    const char *at = strstr(json, key);
    if (!at) return NULL;
    at += strlen(key);
    double *numbers = malloc(strlen(at) * sizeof *numbers);
    for (*count = 0; *at != ']'; at += *at == ',') numbers[(*count)++] = strtod(at, (char **)&at);
    return numbers;
}

/* From the graph's metadata, "clock". */
static struct plant_clock read_clock(const char *json) {
    struct plant_clock clock = {0};
    size_t n_offsets;
    clock.step = strtod(strstr(json, "\"step\": ") + strlen("\"step\": "), NULL);
    clock.changes = read_list(json, "\"changes\": [", &clock.n_changes);
    clock.offsets = read_list(json, "\"offsets\": [", &n_offsets);
    return clock;
}

/* A time in an hour that the clocks repeat is in the second pass if `previous` is past the first. */
static double to_utc(const struct plant_clock *clock, double wall, double previous) {
    const double *changes = clock->changes, *offsets = clock->offsets;
    size_t k = 0;
    while (k < clock->n_changes &&
           (changes[k] + offsets[k] <= wall && changes[k] + offsets[k + 1] <= wall))
        k++;
    double first = wall - offsets[k];
    if (k == clock->n_changes || wall - offsets[k + 1] < changes[k]) return first;
    double second = wall - offsets[k + 1];
    int has_passed = first < previous || (first == previous && clock->step >= second - first);
    return has_passed && previous <= second ? second : first;
}

/* ISO text, such as 2024-01-31 07:00 or 2024-01-31T07:00:30.5+01:00. NAN if it is anything else. */
static double seconds_of(const char *text, const struct plant_clock *clock, double previous) {
    struct tm parts = {0}, offset = {0};
    double seconds = 0;
    char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (!rest || rest - text != 10) return NAN;
    if (*rest == 'T' || *rest == ' ') rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':') seconds = strtod(rest + 1, &rest);
    int has_offset = rest && *rest;
    if (has_offset) rest = strptime(rest, "%z", &offset);
    int day = parts.tm_mday;
    double wall = (double)timegm(&parts) + seconds; /* which moves 30 February into March */
    if (!rest || *rest || parts.tm_mday != day || !(seconds >= 0 && seconds < 60)) return NAN;
    if (!clock->offsets) return wall;
    return has_offset ? wall - (double)offset.tm_gmtoff : to_utc(clock, wall, previous);
}
