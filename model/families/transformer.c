/* The parts that all transformers have. */
#include <math.h>

#include "model/families/architectures.h"

/* Its weights start small, since so many add up. */
rumor_activations rumor_add_to_stream(rumor_graph *graph, const char *name, rumor_activations h,
                                      rumor_activations stream, rumor_dense_options options,
                                      size_t layers) {
    options.outputs = stream.channels;
    options.spread /= sqrtf(2 * (float)layers);
    options.residual = graph->dropout > 0 ? NULL : &stream;
    h = rumor_add_dense(graph, name, h, options);
    return options.residual ? h : rumor_add_dropout(graph, "dropout", h, &stream);
}

rumor_activations rumor_add_language_head(rumor_graph *graph, const rumor_transformer *t,
                                          rumor_activations x, rumor_weight words,
                                          size_t vocabulary) {
    graph->prefix[0] = '\0';
    if (!t->tie)
        words = rumor_graph_words(graph, "lm_head", vocabulary, t->dim, true);
    return rumor_add_word_head(graph, "lm_head", x, words, vocabulary);
}
