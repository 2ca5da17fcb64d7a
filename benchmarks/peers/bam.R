# Times mgcv's bam() with its summary. Prints "RESULT seconds", the best of the runs, then the fitted
# predictor of the first 1,000 rows.
#
#   Rscript bam.R DATA FORMULA poisson|negbinomial THREADS RUNS

suppressMessages(library(mgcv))

arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
threads <- as.integer(arguments[4])

fit_to <- function(rows) {
  family <- if (arguments[3] == "negbinomial") nb() else poisson()
  # Binning, which is what makes it fast, applies only to smooths.
  discrete <- grepl("(s|te)\\(", arguments[2])
  fit <- bam(formula, family = family, data = rows, discrete = discrete, nthreads = threads)
  summary(fit)
  fit
}

invisible(fit_to(data[1:min(nrow(data), 5000), ]))
seconds <- Inf
for (run in seq_len(as.integer(arguments[5]))) {
  seconds <- min(seconds, system.time(fit <- fit_to(data))[["elapsed"]])
}
cat("RESULT", seconds, fit$linear.predictors[1:1000], "\n")
