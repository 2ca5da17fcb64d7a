"""The model as a latent Gaussian one, and its mode: mathematics that the engines and the results share."""
