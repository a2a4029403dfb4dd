/* Score rows with a float64 model through the onnxruntime C API:  ./score model.onnx < rows.tsv
 *
 * Each line has the numeric columns and then the categorical ones, separated by tabs, in the
 * order that the program prints on standard error. An empty number is missing.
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

    const char *input_names[] = {"X", "categories"}, *output_names[] = {"prediction", "leaf"};
    const ONNXTensorElementDataType types[] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
                                               ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING};
    OrtValue *inputs[2] = {NULL, NULL};
    int64_t shapes[2][2] = {{1, 0}, {1, 0}};
    for (size_t i = 0; i < n_inputs; i++) {
        shapes[i][1] = count_columns(session, i);
        check(ort->CreateTensorAsOrtValue(allocator, shapes[i], 2, types[i], &inputs[i]));
    }
    double *numbers;
    check(ort->GetTensorMutableData(inputs[0], (void **)&numbers));

    char *line = NULL;
    size_t capacity = 0;
    puts("prediction,leaf");
    while (getline(&line, &capacity, stdin) > 0) {
        char *rest = line;
        line[strcspn(line, "\r\n")] = '\0';
        for (int64_t j = 0; j < shapes[0][1]; j++) {
            char *cell = next_cell(&rest), *end = cell;
            numbers[j] = *cell ? strtod(cell, &end) : NAN;
            if (*end) fail("A numeric cell is not a number.");
        }
        for (int64_t j = 0; j < shapes[1][1]; j++)
            check(ort->FillStringTensorElement(inputs[1], next_cell(&rest), j));
        if (rest) fail("A line has too many cells.");

        OrtValue *outputs[2] = {NULL, NULL};
        double *prediction;
        int64_t *leaf;
        check(ort->Run(session, NULL, input_names, (const OrtValue *const *)inputs, n_inputs,
                       output_names, 2, outputs));
        check(ort->GetTensorMutableData(outputs[0], (void **)&prediction));
        check(ort->GetTensorMutableData(outputs[1], (void **)&leaf));
        printf("%.17g,%lld\n", *prediction, (long long)*leaf);
        ort->ReleaseValue(outputs[0]);
        ort->ReleaseValue(outputs[1]);
    }
    free(line);
    for (size_t i = 0; i < n_inputs; i++) ort->ReleaseValue(inputs[i]);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
