/* The types of layer. Each has a file here, with forward beside backward, and a row below.
 * Training, prediction, curvature, storage, export and the gradient tests all use that table. */
#pragma once

#include "core/base/field.h"
#include "core/base/partition.h"
#include "core/base/shape.h"
#include "core/base/thread_pool.h"
#include "core/kernels/kernels.h"

/* ROW(NAME, name) stands for SIMD(name_layer), which core/layers/name.c defines. */
/* clang-format off */
#define ACTIVATIONS(ROW) \
    ROW(RELU, relu) \
    ROW(LEAKY_RELU, leaky_relu) \
    ROW(TANH, tanh) \
    ROW(SIGMOID, sigmoid) \
    ROW(SILU, silu) \
    ROW(GELU, gelu)
#define LAYER_TYPES(ROW) \
    ACTIVATIONS(ROW) \
    ROW(DENSE, dense) \
    ROW(DROPOUT, dropout)
/* clang-format on */

#define LAYER_KIND(NAME, name) LAYER_##NAME,
enum layer_kind { LAYER_TYPES(LAYER_KIND) LAYER_KINDS };

/* The first kinds' names, ending with NULL. */
extern const char *const activation_names[];

enum { LAYER_MAX_PARAMETERS = 2 };

/* A layer of a network. Settings that its type does not take are ignored. */
struct layer {
    int64_t kind;
    int64_t units;
    double rate;

    /* The network fills in the rest. */
    struct shape input, output; /* of one row */
    size_t first_parameter;     /* among the network's */
    size_t ordinal;             /* among the layers of its kind; it keys their random numbers */
};

enum pass_mode {
    PASS_PREDICT, /* only ever goes forward */
    PASS_TRAIN,
    PASS_CURVATURE, /* goes backward too, but with no fusion or dropout */
};

/* What is known when a pass through a network is planned. */
struct pass_options {
    enum pass_mode mode;
    const struct kernels *kernels;
    size_t dense_width, hot_count; /* these three as in struct examples */
    bool binned;
    size_t batch_rows; /* of a training step */
    bool bf16;
};

/* What the layers of one pass share. */
struct workspace {
    struct pass_options options;
    struct thread_pool *pool; /* may be NULL */

    /* The current batch. */
    bool training; /* dropout and bf16 apply, and what going backward needs is saved */
    uint64_t dropout_key;
    size_t first_row; /* of this micro-batch within the step's batch */
    uint32_t *hot;    /* the first layer's one-hot inputs */

    /* For use within one call. Each spare holds any of the pass's matrices, or its transpose. */
    float *spares[2];
    float *scratch;
    size_t scratch_size; /* for each thread */
};

/* The rows between two layers. All three are padded, and laid out alike. */
struct buffer {
    struct matrix values;
    float *gradient; /* of the loss; NULL where it is not needed */
    float *saved;    /* by the forward call that wrote the values, for going backward */
};

static inline struct matrix buffer_gradient(const struct buffer *buffer)
{
    const struct matrix *like = &buffer->values;
    return (struct matrix){buffer->gradient, like->rows, like->columns, like->stride};
}

/* A layer as one pass runs it, with any that were fused into it. Its parameters are packed: laid
 * out and padded to suit the kernels. A type may extend this struct with a plan of its own. */
struct op {
    const struct layer_type *type;
    const struct layer *layer;
    const struct workspace *work;
    size_t offset; /* among the pass's packed parameters */

    /* The type's `plan` sets the rest. */
    size_t fused;                        /* how many of the following layers it runs too */
    const struct layer_type *activation; /* that its outputs have been through, or NULL */
    size_t packed_size, span_count;
    bool saves;                  /* it needs `saved` in its output buffer */
    size_t spares, scratch_size; /* that it needs of the workspace */
};

/* Consecutive packed parameters, in whole vectors. */
struct parameter_span {
    size_t offset, count;
    bool is_bias; /* biases don't decay */
};

/* Their gradient, as the outer product of `factors` and `values`. */
struct gradient_block {
    size_t offset;
    bool is_bias;
    const float *factors, *values;
    size_t factor_count, value_count;
};

/* Takes each block while it is still in the cache, perhaps on several threads at once. It may
 * change the parameters of that block. */
struct gradient_sink {
    double (*take)(const void *context, const struct gradient_block *block);
    const void *context;
};

/* The work of an elementwise layer on a block of a matrix. */
struct activation_block {
    struct matrix in;
    float *out;            /* laid out like `in`, as are the next two; may be `in` itself */
    float *first, *second; /* derivatives; may be NULL */
    /* Which units drop out depends on the key and on their place in the batch alone. */
    float dropout;
    uint64_t key;
    size_t first_row, first_column;
};

/* An input is "x" (the layer's), "y" (the last node's output), a parameter's name or a number. */
struct onnx_node {
    const char *operation, *inputs[3];
    const char *integer_attribute, *float_attribute; /* at most one, with this value */
    double value;
};

#define ONNX_NODES(...) ((const struct onnx_node[]){__VA_ARGS__, {}})

/* A type either has `activate`, or is linear in its input and in its parameters. Curvature relies
 * on that. What may be NULL says so. */
struct layer_type {
    struct field_variant variant; /* its name, and its fields of struct layer */
    struct shape (*output_shape)(const struct layer *layer); /* NULL keeps the input's */
    const struct onnx_node *onnx;
    bool training_only;

    /* Its parameters, in PyTorch's names, shapes and order. All NULL if it has none. */
    const char *parameters[LAYER_MAX_PARAMETERS];
    struct shape (*parameter_shape)(const struct layer *layer, size_t index);
    /* Draws them, over zeros. `next` is the following layer's type, or NULL. */
    void (*initialize)(const struct layer *layer, const struct layer_type *next, uint64_t key,
                       float *parameters);
    /* These convert the layer's own parameters to and from their place among the packed ones. */
    void (*pack)(const struct op *op, const float *parameters, float *packed);
    void (*unpack)(const struct op *op, const float *packed, float *parameters);
    struct parameter_span (*span)(const struct op *op, size_t index);

    size_t op_size;
    /* `previous` may be NULL. The `following` layers come after op->layer in its array. */
    void (*plan)(struct op *op, const struct op *previous, size_t following);
    void (*forward)(const struct op *op, const float *packed, const struct buffer *in,
                    const struct buffer *out);
    /* Sets in->gradient from out->gradient. Hands the parameters' gradient to the sink, and adds up
     * what that returns. */
    double (*backward)(const struct op *op, const float *packed, const struct buffer *in,
                       const struct buffer *out, const struct gradient_sink *sink);

    /* Of an elementwise layer. */
    void (*activate)(const struct activation_block *block);
    enum epilogue epilogue; /* that does the same within a GEMM, if any does */
    bool saturates;         /* the weights before it get Glorot's scale, and not He's */
};

/* A kind's type as compiled for an instruction set. Any serves for what is not a hot loop. */
const struct layer_type *layer_type_for(int64_t kind, enum isa isa);

static inline const struct layer_type *layer_type(int64_t kind)
{
    return layer_type_for(kind, ISA_BASELINE);
}

/* The block for the whole current batch, with the dropout of `layer` if it is training. */
struct activation_block activation_block(const struct workspace *work, const struct layer *layer,
                                         struct matrix in, const struct buffer *out);

/* An elementwise layer that is not fused. */
void elementwise_plan(struct op *op, const struct op *previous, size_t following);
void elementwise_forward(const struct op *op, const float *packed, const struct buffer *in,
                         const struct buffer *out);
double elementwise_backward(const struct op *op, const float *packed, const struct buffer *in,
                            const struct buffer *out, const struct gradient_sink *sink);
