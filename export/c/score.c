/* Score rows with a float64 model through the onnxruntime C API:  ./score model.onnx < rows.tsv
 *
 * Each line has the numeric columns and then the categorical ones, separated by tabs, in the
 * order that the program prints on standard error. An empty number is missing. For a graph that
 * learns, the label comes last, and is empty if there is none. Any state passes from line to line.
 */
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <onnxruntime_c_api.h>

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

static void print_metadata(OrtSession *session, OrtAllocator *allocator, const char *key) {
    OrtModelMetadata *metadata;
    char *value;
    check(ort->SessionGetModelMetadata(session, &metadata));
    check(ort->ModelMetadataLookupCustomMetadataMap(metadata, allocator, key, &value));
    if (!value) fail("This is not an emlr_kit model.");
    fprintf(stderr, "%s: %s\n", key, value);
    check(ort->AllocatorFree(allocator, value));
    ort->ReleaseModelMetadata(metadata);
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

static void *data_of(OrtValue *tensor) {
    void *data;
    check(ort->GetTensorMutableData(tensor, &data));
    return data;
}

int main(int argc, char **argv) {
    if (argc != 2) fail("Usage: score model.onnx < rows.tsv");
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
    print_metadata(session, allocator, "numeric_columns");
    print_metadata(session, allocator, "category_columns");

    /* X comes first. Each of the others is there only if the model needs it. */
    char *input_names[4];
    OrtValue *inputs[4] = {NULL}, *categories = NULL, *label = NULL, **state = NULL;
    int64_t n_numbers = 0, n_categories = 0;
    if (n_inputs > 4) fail("This is not an emlr_kit model.");
    for (size_t i = 0; i < n_inputs; i++) {
        check(ort->SessionGetInputName(session, i, allocator, &input_names[i]));
        int is_text = !strcmp(input_names[i], "categories");
        int is_label = !strcmp(input_names[i], "y"), is_state = !strcmp(input_names[i], "state");
        size_t rank = is_label || is_state ? 1 : 2;
        int64_t shape[2] = {is_state ? 0 : 1, rank == 2 ? count_columns(session, i) : 0};
        ONNXTensorElementDataType type =
            is_text ? ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING : ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
        check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, &inputs[i]));
        if (is_text) categories = inputs[i], n_categories = shape[1];
        else if (is_label) label = inputs[i];
        else if (is_state) state = &inputs[i];
        else n_numbers = shape[1];
    }
    const char *output_names[] = {"prediction", "leaf", "next_state"};
    double *numbers = data_of(inputs[0]);

    char *line = NULL;
    size_t capacity = 0;
    puts("prediction,leaf");
    while (getline(&line, &capacity, stdin) > 0) {
        char *rest = line;
        line[strcspn(line, "\r\n")] = '\0';
        for (int64_t j = 0; j < n_numbers; j++) numbers[j] = next_number(&rest);
        for (int64_t j = 0; j < n_categories; j++)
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
    for (size_t i = 0; i < n_inputs; i++) {
        ort->ReleaseValue(inputs[i]);
        check(ort->AllocatorFree(allocator, input_names[i]));
    }
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
