/* Score rows with a float64 model through the onnxruntime C API:  ./score model.onnx < rows.tsv
 *
 * Each line has the numeric columns and then the categorical ones, separated by tabs, in the
 * order that the program prints on standard error. An empty number is missing. For a graph that
 * learns, the label comes last, and is empty if there is none. Any state passes from line to line.
 * The columns that the model does not use may be left out, all together.
 *
 * A line starts with its time, as ISO text, if the model follows the calendar. A model whose lags
 * go by the time reads it there too with the option --time, and otherwise keeps its usual step.
 */
#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <onnxruntime_c_api.h>

#include "time_of_row.h"

#define MOST_INPUTS 7

static const OrtApi *ort;

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(OrtStatus *status) {
    if (status) fail(ort->GetErrorMessage(status));
}

static int64_t count_columns(OrtSession *session, size_t input) {
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *tensor;
    int64_t shape[2];
    check(ort->SessionGetInputTypeInfo(session, input, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &tensor));
    check(ort->GetDimensions(tensor, shape, 2));
    ort->ReleaseTypeInfo(type);
    return shape[1];
}

/* A value that lasts as long as the program, or NULL. */
static const char *read_metadata(OrtSession *session, OrtAllocator *allocator, const char *key) {
    OrtModelMetadata *metadata;
    char *value;
    check(ort->SessionGetModelMetadata(session, &metadata));
    check(ort->ModelMetadataLookupCustomMetadataMap(metadata, allocator, key, &value));
    ort->ReleaseModelMetadata(metadata);
    return value;
}

/* The next string of a JSON list, with its quotes, or NULL. `length` is that of the one before. */
static const char *next_name(const char *name, size_t *length) {
    if (!(name = strchr(name + *length, '"'))) return NULL;
    for (*length = 1; name[*length] && name[*length] != '"'; ++*length)
        *length += name[*length] == '\\' && name[*length + 1];
    *length += name[*length] == '"';
    return name;
}

static int is_listed(const char *list, const char *name, size_t length) {
    for (size_t own = 0; (list = next_name(list, &own));)
        if (own == length && !strncmp(list, name, length)) return 1;
    return 0;
}

/* Prints the columns of a list that the model uses. Returns a flag for each that it does not. */
static char *read_columns(OrtSession *session, OrtAllocator *allocator, const char *key) {
    const char *name = read_metadata(session, allocator, key), *separator = "";
    const char *unused = read_metadata(session, allocator, "unused_columns");
    if (!name) fail("This is not an emlr_kit model.");
    char *is_unused = calloc(strlen(name), 1);
    fprintf(stderr, "%s: [", key);
    for (size_t j = 0, length = 0; (name = next_name(name, &length)); j++) {
        is_unused[j] = unused && is_listed(unused, name, length);
        if (is_unused[j]) continue;
        fprintf(stderr, "%s%.*s", separator, (int)length, name);
        separator = ", ";
    }
    fprintf(stderr, "]\n");
    return is_unused;
}

static int64_t count_cells(const char *line) {
    int64_t count = 1;
    while (*line) count += *line++ == '\t';
    return count;
}

static char *next_cell(char **rest) {
    if (!*rest) fail("A line has too few cells.");
    return strsep(rest, "\t");
}

static double next_number(char **rest) {
    char *cell = next_cell(rest), *end = cell;
    double number = *cell ? strtod(cell, &end) : NAN;
    if (*end) fail("A numeric cell is not a number.");
    return number;
}

static double next_time(char **rest, const struct plant_clock *clock, double previous) {
    char *cell = next_cell(rest);
    double seconds = seconds_of(cell, clock, previous);
    if (*cell && isnan(seconds)) fail("A line must start with a time, such as 2024-01-31 07:00.");
    return seconds;
}

static void *data_of(OrtValue *tensor) {
    void *data;
    check(ort->GetTensorMutableData(tensor, &data));
    return data;
}

int main(int argc, char **argv) {
    int is_dated = argc == 3 && !strcmp(argv[2], "--time");
    if (argc != 2 + is_dated) fail("Usage: score model.onnx [--time] < rows.tsv");
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtAllocator *allocator;
    size_t n_inputs;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "emlr", &env));
    check(ort->CreateSessionOptions(&options));
    check(ort->CreateSession(env, argv[1], options, &session));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputCount(session, &n_inputs));
    const char *time_use = read_metadata(session, allocator, "time");
    if (is_dated && !time_use) fail("This model does not use the time. Leave out --time.");
    int adds_time = is_dated && !strcmp(time_use, "optional");
    is_dated |= time_use && !strcmp(time_use, "required");
    struct plant_clock clock = {0};
    if (time_use) clock = read_clock(read_metadata(session, allocator, "clock"));
    if (is_dated) fprintf(stderr, "time: the first cell\n");
    else if (time_use) fprintf(stderr, "time: none, so rows are %g seconds apart\n", clock.step);
    char *unused_number = read_columns(session, allocator, "numeric_columns");
    char *unused_category = read_columns(session, allocator, "category_columns");

    /* X comes first. Each of the others is there only if the model needs it. */
    char *input_names[MOST_INPUTS];
    OrtValue *inputs[MOST_INPUTS] = {NULL}, *categories = NULL, *label = NULL, **state = NULL;
    double *seconds = NULL;
    int64_t n_numbers = 0, n_categories = 0;
    n_inputs += adds_time; /* an input with a default is listed apart */
    if (n_inputs > MOST_INPUTS) fail("This is not an emlr_kit model.");
    for (size_t i = 0; i < n_inputs; i++) {
        if (adds_time && i == n_inputs - 1)
            check(ort->SessionGetOverridableInitializerName(session, 0, allocator, input_names + i));
        else check(ort->SessionGetInputName(session, i, allocator, &input_names[i]));
        int is_time = !strcmp(input_names[i], "time");
        int is_text = !strcmp(input_names[i], "categories");
        int is_label = !strcmp(input_names[i], "y"), is_state = !strcmp(input_names[i], "state");
        int is_late = !strncmp(input_names[i], "late_", 5); /* this program gives no late labels */
        size_t rank = is_label || is_state || is_time || !strcmp(input_names[i], "late_y") ? 1 : 2;
        int64_t shape[2] = {!is_state && !is_late, rank == 2 ? count_columns(session, i) : 0};
        ONNXTensorElementDataType type =
            is_text ? ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING : ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
        check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, &inputs[i]));
        if (is_text) categories = inputs[i], n_categories = shape[1];
        else if (is_label) label = inputs[i];
        else if (is_time) seconds = data_of(inputs[i]), *seconds = NAN;
        else if (is_state) state = &inputs[i];
        else if (!is_late) n_numbers = shape[1];
    }
    const char *output_names[] = {"prediction", "leaf", "next_state"};
    double *numbers = data_of(inputs[0]);

    char *line = NULL;
    size_t capacity = 0;
    puts("prediction,leaf");
    while (getline(&line, &capacity, stdin) > 0) {
        char *rest = line;
        line[strcspn(line, "\r\n")] = '\0';
        int has_unused = count_cells(line) == !!seconds + n_numbers + n_categories + !!label;
        if (seconds) *seconds = next_time(&rest, &clock, *seconds);
        for (int64_t j = 0; j < n_numbers; j++) {
            numbers[j] = unused_number[j] ? NAN : next_number(&rest);
            if (unused_number[j] && has_unused) next_cell(&rest);
        }
        for (int64_t j = 0; j < n_categories; j++)
            if (has_unused || !unused_category[j])
                check(ort->FillStringTensorElement(categories, next_cell(&rest), j));
        if (label) *(double *)data_of(label) = next_number(&rest);
        if (rest) fail("A line has too many cells.");

        OrtValue *outputs[3] = {NULL};
        check(ort->Run(session, NULL, (const char *const *)input_names,
                       (const OrtValue *const *)inputs, n_inputs, output_names, state ? 3 : 2,
                       outputs));
        long long leaf = *(int64_t *)data_of(outputs[1]);
        printf("%.17g,%lld\n", *(double *)data_of(outputs[0]), leaf);
        ort->ReleaseValue(outputs[0]);
        ort->ReleaseValue(outputs[1]);
        if (state) {
            ort->ReleaseValue(*state);
            *state = outputs[2];
        }
    }
    free(line);
    free(unused_number);
    free(unused_category);
    for (size_t i = 0; i < n_inputs; i++) {
        ort->ReleaseValue(inputs[i]);
        check(ort->AllocatorFree(allocator, input_names[i]));
    }
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
