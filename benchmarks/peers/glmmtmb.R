# Times glmmTMB with its summary. Prints "RESULT seconds", the best of the runs, then the slopes on the counts.
#
#   Rscript glmmtmb.R DATA FORMULA FAMILY ZERO DISPERSION THREADS RUNS

suppressMessages(library(glmmTMB))

arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)

fit_to <- function(rows) {
  fit <- glmmTMB(
    as.formula(arguments[2]), data = rows, family = get(arguments[3]),
    ziformula = as.formula(arguments[4]), dispformula = as.formula(arguments[5]),
    control = glmmTMBControl(parallel = as.integer(arguments[6]))
  )
  summary(fit)
  fit
}

invisible(summary(glmmTMB(count ~ mined + (1 | site), data = Salamanders, family = poisson)))
seconds <- Inf
for (run in seq_len(as.integer(arguments[7]))) {
  seconds <- min(seconds, system.time(fit <- fit_to(data))[["elapsed"]])
}
cat("RESULT", seconds, fixef(fit)$cond[-1], "\n")
