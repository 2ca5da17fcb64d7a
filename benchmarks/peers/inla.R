# Times R-INLA with DIC, WAIC and CPO. Prints "RESULT seconds alpha dic" for each fit that finishes.
#
#   Rscript inla.R DATA FORMULA FAMILY GRAPH default|poisson THREADS TIMEOUT [ALPHA_PRIOR SCALE_PRIOR]...
#
# A prior is R-INLA's name for it followed by its parameters, or one of its "expression:" priors.

# R-INLA looks online for a newer version only when it is attached interactively.
stopifnot(!interactive())
suppressMessages(library(INLA))

arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
formula <- as.formula(arguments[2])
family <- arguments[3]
graph <- if (nzchar(arguments[4])) inla.read.graph(arguments[4])
inla.setOption(num.threads = paste0(arguments[6], ":1"), inla.timeout = as.integer(arguments[7]))
priors <- matrix(arguments[-(1:7)], nrow = 2)

as_prior <- function(text) {
  if (startsWith(text, "expression:")) {
    return(list(prior = text, param = numeric(0)))
  }
  words <- strsplit(text, " ")[[1]]
  list(prior = words[1], param = as.numeric(words[-1]))
}

# Knorr-Held's type 4 for the data's regions and years, with the year running fastest in the column "cell".
if ("cell" %in% names(data)) {
  scaled <- function(structure, sums) inla.scale.model(structure, list(A = sums, e = rep(0, nrow(sums))))
  times <- max(data$cell) / graph$n
  links <- inla.graph2matrix(graph)
  parts <- 1 * outer(unique(graph$cc$id), graph$cc$id, "==")
  space <- scaled(Diagonal(x = rowSums(links)) - links, parts)
  time <- scaled(Matrix(crossprod(diff(diag(times))), sparse = TRUE), matrix(1, 1, times))
  penalty <- kronecker(space, time)
  sums <- rbind(diag(graph$n) %x% matrix(1, 1, times), parts %x% diag(times)[-1, ])
  constraints <- list(A = sums, e = rep(0, nrow(sums)))
}

# With safe = TRUE a crash would be retried inside the timed call.
for (pair in seq_len(ncol(priors))) {
  scale_prior <- list(prec = as_prior(priors[2, pair]))
  dispersion <- if (family == "gammacount") list(hyper = list(theta = as_prior(priors[1, pair]))) else list()
  try({
    start <- list()
    if (arguments[5] == "poisson") {
      mode <- inla(formula, family = "poisson", data = data)$mode
      start <- list(theta = c(if (family == "gammacount") 0, mode$theta), x = mode$x, restart = TRUE)
    }
    seconds <- system.time(
      fit <- inla(
        formula, family = family, data = data, control.family = dispersion, control.mode = start,
        control.compute = list(dic = TRUE, waic = TRUE, cpo = TRUE), safe = FALSE
      )
    )[["elapsed"]]
    alpha <- if (family == "gammacount") fit$summary.hyperpar$mean[1] else NaN
    cat("RESULT", seconds, sub("^NA$", "NaN", format(c(alpha, fit$dic$dic), trim = TRUE)), "\n")
  })
}
