/** The coefficients of the columns as they are in the data, from those of (column - centre) / scale. */
vector in_data_units(vector b, data vector centre, data vector scale, data vector intercept) {
  if (!(min(scale) > 0)) reject("in_data_units: every scale must be positive");
  return b ./ scale - intercept * dot_product(centre, b ./ scale);
}
