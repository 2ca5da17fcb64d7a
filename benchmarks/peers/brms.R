# Times brms with its defaults. Prints "RESULT clock_at_first_result warm_seconds sampler_seconds smallest_bulk_ess".
#
#   Rscript brms.R DATA FORMULA FAMILY CORES [GRAPH_AS_EDGES]

suppressMessages(library(brms))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])

# Debian's BH package leaves Boost's headers to the system.
if (!nzchar(system.file("include", package = "BH"))) rstan::rstan_options(boost_lib = "/usr/include")

neighbours <- list()
if (length(arguments) > 4) {
  edges <- as.matrix(read.csv(arguments[5], colClasses = "character"))
  regions <- as.character(data$region)
  W <- matrix(0, length(regions), length(regions), dimnames = list(regions, regions))
  W[rbind(edges, edges[, 2:1])] <- 1
  neighbours <- list(W = W)
}

compiled <- brm(as.formula(arguments[2]), data, family = arguments[3], data2 = neighbours, chains = 0)
seconds <- system.time(
  fit <- update(compiled, chains = 4, cores = as.integer(arguments[4]), seed = 1, refresh = 0, recompile = FALSE)
)[["elapsed"]]
clock <- as.numeric(Sys.time())

draws <- as_draws_array(fit, variable = "^(b_|bs_|sd_|sds_|sdcar|rhocar|shape)", regex = TRUE)
ess <- min(posterior::summarise_draws(draws, "ess_bulk")$ess_bulk)
sampler <- sum(rstan::get_elapsed_time(fit$fit)) / min(4, as.integer(arguments[4]))
cat("RESULT", format(clock, digits = 15), seconds, sampler, ess, "\n")
