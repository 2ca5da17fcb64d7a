/** The draw of a group, in a model where every precision is diagonal. */
tuple(vector, real) draw(vector pull, vector precision, vector z) {
  return draw_singly(pull, precision, z);
}
