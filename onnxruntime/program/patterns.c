// Finds the norms and GELUs that an exporter has spelled out in small operators.
#include "program/fuse.h"

#include <math.h>

// Exporters write their constants with six digits or more.
static bool is_near(const value *given, double wanted)
{
    float number = 0;
    return value_is_number(given, &number) && fabs(number - wanted) <= 1e-6 * wanted;
}

static bool does(const step *each, int32_t operation)
{
    return each && each->kind == &elementwise_step && each->in[IN_B] &&
           each->operation == operation && each->activation == CLATTN_IDENTITY;
}

static bool applies(const step *each, int32_t activation)
{
    return each && each->kind == &elementwise_step && !each->in[IN_B] &&
           each->activation == activation;
}

static step *inner_source(const value *input)
{
    return input && input->readers == 1 ? input->producer : NULL;
}

static step *only_reader(const step *source)
{
    return source && source->out[0]->readers == 1 ? source->out[0]->last_reader : NULL;
}

// If the step combines something with that number, in either order: that something.
static value *operand_beside(const step *each, int32_t operation, double number)
{
    for (int side = 0; side < 2 && does(each, operation); side++)
        if (is_near(each->in[side], number))
            return each->in[!side];
    return NULL;
}

static value *partner_of(const step *each, const value *known)
{
    return each->in[each->in[IN_A] == known];
}

// x * (1 + erf(x / sqrt(2))) / 2, with the half taken of x, of the sum or of the product.
void fuse_gelu(program *code, step *last)
{
    const double root = sqrt(2);
    step *outer_half = operand_beside(last, CLATTN_OP_MULTIPLY, 0.5) ? last : NULL,
         *product = outer_half ? inner_source(operand_beside(last, CLATTN_OP_MULTIPLY, 0.5)) : last;
    for (int side = 0; side < 2 && does(product, CLATTN_OP_MULTIPLY); side++) {
        value *operands[] = {product->in[side], product->in[!side]}; // x, and the sum
        step *half = outer_half;
        for (int i = 0; i < 2 && !half; i++) {
            value *whole = operand_beside(inner_source(operands[i]), CLATTN_OP_MULTIPLY, 0.5);
            half = whole ? operands[i]->producer : NULL;
            operands[i] = whole ? whole : operands[i];
        }
        step *sum = inner_source(operands[1]),
             *erf = inner_source(operand_beside(sum, CLATTN_OP_ADD, 1)),
             *scaling = applies(erf, CLATTN_ERF) ? inner_source(erf->in[IN_A]) : NULL;
        const bool divides = does(scaling, CLATTN_OP_DIVIDE) && scaling->in[IN_A] == operands[0] &&
                             is_near(scaling->in[IN_B], root);
        if (!half ||
            !(divides || operand_beside(scaling, CLATTN_OP_MULTIPLY, 1 / root) == operands[0]))
            continue;
        last->in[IN_A] = operands[0];
        last->in[IN_B] = NULL;
        last->operation = CLATTN_OP_ADD;
        last->activation = CLATTN_GELU;
        remove_steps(code, (step *[]){outer_half ? product : half, sum, erf, scaling}, 4);
        return;
    }
}

static bool is_row_mean(const step *each)
{
    return each && each->kind == &mean_step && each->axis == -1;
}

// The norm takes the place of the step that multiplies it by a vector, or that adds one.
static step *take_vector(program *code, step *norm, int32_t operation, int place)
{
    step *next = only_reader(norm);
    value *vector = does(next, operation) ? partner_of(next, norm->out[0]) : NULL;
    // A vector would broadcast rows of one element.
    const value *rows = norm->in[IN_ROWS];
    if (rows->fits && rows->rank > 0 && rows->shape[rows->rank - 1] == 1)
        return norm;
    if (!vector || !vector->constant || vector->rank != 1 || vector->shape[0] <= 1)
        return norm;
    norm->in[place] = vector;
    replace_step(code, next, norm);
    return next;
}

// x / sqrt(mean(x * x) + epsilon), where x may be a row less its mean. The division may also be a
// product with 1 / sqrt(...).
static step *match_norm(program *code, step *last)
{
    step *inverse = NULL;
    value *x = last->in[IN_A], *divisor = does(last, CLATTN_OP_DIVIDE) ? last->in[IN_B] : NULL;
    for (int side = 0; side < 2 && does(last, CLATTN_OP_MULTIPLY) && !inverse; side++) {
        step *source = inner_source(last->in[side]);
        if (does(source, CLATTN_OP_DIVIDE) && is_near(source->in[IN_A], 1)) {
            inverse = source;
            divisor = inverse->in[IN_B];
            x = last->in[!side];
        }
    }
    step *root = inner_source(divisor),
         *sum = applies(root, CLATTN_SQRT) ? inner_source(root->in[IN_A]) : NULL;
    float epsilon = 0;
    if (!does(sum, CLATTN_OP_ADD) || !value_is_number(sum->in[IN_B], &epsilon) ||
        !isfinite(epsilon) || epsilon < 0)
        return NULL;
    step *variance = inner_source(sum->in[IN_A]),
         *square = is_row_mean(variance) ? inner_source(variance->in[IN_A]) : NULL;
    if (!does(square, CLATTN_OP_MULTIPLY) || square->in[IN_A] != x || square->in[IN_B] != x)
        return NULL;
    // The square and the division are then the only readers of the centred row.
    step *centring = x->readers == 3 && does(x->producer, CLATTN_OP_SUBTRACT) ? x->producer : NULL,
         *mean = centring ? inner_source(centring->in[IN_B]) : NULL;
    const bool is_centred = is_row_mean(mean) && mean->in[IN_A] == centring->in[IN_A];
    last->kind = &normalization_step;
    last->norm = is_centred ? CLATTN_NORM_LAYER : CLATTN_NORM_RMS;
    last->epsilon = epsilon;
    last->in[IN_ROWS] = is_centred ? mean->in[IN_A] : x;
    last->in[IN_SKIP] = NULL;
    remove_steps(code,
                 (step *[]){inverse, root, sum, variance, square, is_centred ? centring : NULL,
                            is_centred ? mean : NULL},
                 7);
    return last;
}

void fuse_norms(program *code)
{
    for (step *each = code->steps; each; each = each->next)
        if (each->kind == &elementwise_step)
            match_norm(code, each);
    // The norm moves down the list, so the walk starts again after each.
    for (step *each = code->steps; each;) {
        step *moved = each;
        if (each->kind == &normalization_step && !each->out[OUT_SUM] && !each->in[IN_BIAS]) {
            if (!each->in[IN_WEIGHT])
                moved = take_vector(code, each, CLATTN_OP_MULTIPLY, IN_WEIGHT);
            if (moved == each)
                moved = take_vector(code, each, CLATTN_OP_ADD, IN_BIAS);
        }
        each = moved == each ? each->next : code->steps;
    }
}
