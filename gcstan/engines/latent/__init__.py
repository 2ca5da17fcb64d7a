"""The model as a latent Gaussian one, and its mode. Whitened sampling and the Laplace engine share both."""
