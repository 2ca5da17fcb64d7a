/**
 * The terms of a quadratic in the hyperparameters. Each levels off towards the ends of its support, as the
 * coefficients' mode does, and at 6 posterior standard deviations, so that no tail is followed far.
 *
 * @param shift The unconstrained hyperparameters, less their centre.
 * @param anchor Where that centre lies on the logistic curve that levels them.
 * @param standardise From the levelled values to standard deviations.
 * @param pairs The two factors of each term, among 1 and the hyperparameters.
 */
vector drift_terms(vector shift, data vector anchor, data matrix standardise, data array[,] int pairs) {
  vector[rows(shift) + 1] factors;
  factors[1] = 1;
  for (i in 1 : rows(shift)) {
    real x = 0;
    for (j in 1 : i) {
      x += standardise[i, j] * (inv_logit(anchor[j] + shift[j]) - inv_logit(anchor[j]));
    }
    factors[i + 1] = x / sqrt(sqrt(1 + square(square(x / 6))));
  }
  vector[size(pairs)] terms;
  for (k in 1 : size(pairs)) {
    terms[k] = factors[pairs[k, 1]] * factors[pairs[k, 2]];
  }
  return terms;
}

/** For each kind of direction, the factor by which the sources of variance deflate the data's curvature. */
vector inflations(vector values, data array[] int source, data vector power, data matrix shares) {
  vector[size(source) + 1] variances;
  variances[1] = 1;
  for (i in 1 : size(source)) {
    variances[i + 1] = pow(values[source[i]], power[i]);
  }
  return shares * variances;
}

/**
 * The coefficients that z stands for, and the log Jacobian.
 *
 * Step s multiplies the range reads[s] of a working vector by a stored matrix, and puts the result in the
 * range writes[s]. A matrix is some columns of `dense` or, if it has none, compressed sparse rows. Where
 * width[s] is positive, the result is a pull on the next directions, and is replaced by their draw: singly if
 * the width is 1, and otherwise by `draw_runs`, which the program defines.
 *
 * @param inflation One for each kind of direction.
 * @param precision One for each of the first n_single kinds, then each run's matrix.
 * @param kind Each direction's.
 * @param leaning The directions that lean on earlier ones, where the basis leaves the precision not quite
 *   diagonal. That is a triangular map with a unit diagonal, so it adds nothing to the Jacobian.
 * @param lean For each of those, a combination of the earlier ones' z.
 */
tuple(vector, real) unwhiten(vector z, vector aim, vector inflation, vector precision, int n_single,
                             data array[] int kind, data array[] int leaning, vector lean,
                             data array[,] int reads, data array[,] int writes, data array[] int width,
                             data array[,] int stored, data matrix dense, data vector values,
                             data array[] int columns, data array[] int starts, data array[] int slot) {
  vector[n_single] scale;
  vector[n_single] log_scale;
  vector[n_single] gain;
  vector[n_single] change;
  for (k in 1 : n_single) {
    // An estimated precision can dip below zero, and any scale gives a valid change of variables.
    scale[k] = inv_sqrt(abs(precision[k]));
    log_scale[k] = log(scale[k]);
    gain[k] = square(scale[k]) / inflation[k];
    change[k] = gain[k] - 1;
  }
  vector[rows(z)] noise = z;
  for (i in 1 : size(leaning)) {
    noise[leaning[i]] = fma(change[kind[leaning[i]]], lean[i], z[leaning[i]]);
  }
  // One shared zero costs less than one for each element.
  real zero = 0;
  vector[size(slot)] work = rep_vector(zero, size(slot));
  real log_jacobian = 0;
  int drawn = 0;
  int used = n_single;
  for (s in 1 : size(width)) {
    int n = writes[s, 2] - writes[s, 1] + 1;
    int m = reads[s, 2] - reads[s, 1] + 1;
    vector[m] input = work[reads[s, 1] : reads[s, 2]];
    vector[n] result;
    if (stored[s + 1, 1] > stored[s, 1]) {
      result = block(dense, 1, stored[s, 1], n, m) * input;
    } else {
      result = csr_matrix_times_vector(n, m, values[stored[s, 2] : stored[s + 1, 2] - 1],
                                       columns[stored[s, 2] : stored[s + 1, 2] - 1],
                                       starts[stored[s, 3] : stored[s + 1, 3] - 1], input);
    }
    if (width[s] > 0) {
      vector[n] own = aim[drawn + 1 : drawn + n];
      vector[n] pull = own + result;
      own = noise[drawn + 1 : drawn + n];
      array[n] int kinds = kind[drawn + 1 : drawn + n];
      if (width[s] == 1) {
        vector[n] factor = scale[kinds];
        own = factor .* own;
        factor = gain[kinds];
        result = fma(factor, pull, own);
        factor = log_scale[kinds];
        log_jacobian += sum(factor);
      } else {
        real log_scales;
        (result, log_scales) = draw_runs(pull, own, inflation, kinds, precision, used, width[s]);
        log_jacobian += log_scales;
        used += n * width[s];
      }
      drawn += n;
    }
    work[writes[s, 1] : writes[s, 2]] = result;
  }
  vector[size(slot)] coefficients = work[slot];
  return (coefficients, log_jacobian);
}

/**
 * Shift and scale runs of z, so that each has a full precision matrix and solves it for pull / inflation.
 *
 * @param precision After the first `used` elements, the runs' matrices, end to end.
 * @return The result and the log Jacobian.
 */
tuple(vector, real) draw_jointly(vector pull, vector z, vector inflation, array[] int kinds,
                                 vector precision, int used, int width) {
  vector[num_elements(z)] result;
  real log_scale = 0;
  for (run in 1 : num_elements(z) %/% width) {
    int first = (run - 1) * width + 1;
    matrix[width, width] root = cholesky_decompose(symmetrize_from_lower_tri(
      to_matrix(segment(precision, used + (first - 1) * width + 1, width * width), width, width)));
    vector[width] own = segment(pull, first, width) / inflation[kinds[first]];
    vector[width] shifted = mdivide_left_tri_low(root, own) + segment(z, first, width);
    result[first : run * width] = mdivide_right_tri_low(shifted', root)';
    log_scale -= sum(log(diagonal(root)));
  }
  return (result, log_scale);
}
