"""One module for each family. Each defines ``BASE``, which is all that the rest of gcstan knows of it."""
