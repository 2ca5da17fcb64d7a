/** The number of regions in each connected component. */
array[] int component_sizes(array[] int component) {
  array[max(component)] int sizes = rep_array(0, max(component));
  for (c in component) sizes[c] += 1;
  return sizes;
}

/**
 * Effects that sum to zero in each component of two or more regions, by an orthonormal (Helmert) map.
 *
 * @param free One value for each region, less one for each such component.
 */
vector sum_to_zero(vector free, array[] int component) {
  array[max(component)] int sizes = component_sizes(component);
  array[size(sizes)] int left = sizes;
  vector[size(sizes)] carried = zeros_vector(size(sizes));
  vector[size(component)] effect;
  int used = 0;
  int rank = size(component);
  for (n in sizes) rank -= n > 1;
  if (rows(free) != rank) reject("sum_to_zero: expected ", rank, " free values, but got ", rows(free));
  for (i in 1:size(component)) {
    int c = component[i];
    left[c] -= 1;
    effect[i] = -carried[c];
    if (left[c] > 0 || sizes[c] == 1) {
      used += 1;
      real share = sizes[c] == 1 ? free[used] : free[used] / sqrt(left[c] * (left[c] + 1.0));
      effect[i] += max(left[c], 1) * share;
      carried[c] += share;
    }
  }
  return effect;
}

/**
 * The intrinsic conditional autoregression (ICAR), up to a constant, for effects that sum to zero in each
 * component. Neighbours differ by about sigma, and a region with no neighbour is normal(0, sigma).
 *
 * @param scaling For each region, what its component's penalty is multiplied by.
 */
real icar_lpdf(vector effect, real sigma, array[,] int edges, array[] int component, data vector scaling) {
  if (!(sigma > 0)) reject("icar_lpdf: sigma must be positive, but is ", sigma);
  if (size(component) != rows(effect)) reject("icar_lpdf: each region needs a component");
  array[max(component)] int sizes = component_sizes(component);
  real squares = dot_product(scaling[edges[:, 1]], square(effect[edges[:, 1]] - effect[edges[:, 2]]));
  int rank = rows(effect);
  for (n in sizes) rank -= n > 1;
  for (i in 1:rows(effect)) if (sizes[component[i]] == 1) squares += square(effect[i]);
  return -rank * log(sigma) - squares / (2 * square(sigma));
}
