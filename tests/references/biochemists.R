# Writes biochemists.csv: maximum likelihood fits of Long's (1990) counts of articles, by pscl and glmmTMB.
# Run from this folder with: Rscript biochemists.R
# The stored figures came from pscl 1.5.5 and glmmTMB 1.1.5.
data("bioChemists", package = "pscl")
model <- art ~ fem + mar + kid5 + phd + ment | kid5 + ment
students <- transform(bioChemists, mar = relevel(mar, "Married"))

rows <- function(name, fit, estimate, se) {
  data.frame(model = name, parameter = names(estimate), estimate, se, log_likelihood = c(logLik(fit)))
}

from_pscl <- function(name, fit) {
  estimate <- coef(fit)
  # pscl's hurdle models the probability of a positive count, and gcstan that of a zero.
  if (inherits(fit, "hurdle")) estimate <- estimate * ifelse(startsWith(names(estimate), "zero_"), -1, 1)
  se <- sqrt(diag(vcov(fit)))
  if (!is.null(fit$theta)) {
    estimate <- c(estimate, "dispersion_(Intercept)" = log(unname(fit$theta)))
    se <- c(se, unname(fit$SE.logtheta))
  }
  rows(name, fit, estimate, se)
}

from_glmmtmb <- function(name, fit) {
  parts <- glmmTMB::fixef(fit)
  estimate <- c(parts$cond, parts$disp)
  names(estimate) <- c(paste0("count_", names(parts$cond)), paste0("dispersion_", names(parts$disp)))
  rows(name, fit, estimate, sqrt(diag(vcov(fit, full = TRUE))))
}

table <- rbind(
  from_pscl("hurdle_poisson", pscl::hurdle(model, students, dist = "poisson")),
  from_pscl("hurdle_negbinomial", pscl::hurdle(model, students, dist = "negbin")),
  from_pscl("zero_inflated_poisson", pscl::zeroinfl(model, students, dist = "poisson")),
  from_pscl("zero_inflated_negbinomial", pscl::zeroinfl(model, students, dist = "negbin")),
  from_glmmtmb("negbinomial", glmmTMB::glmmTMB(
    art ~ fem + mar + kid5 + phd + ment, students, family = glmmTMB::nbinom2, dispformula = ~fem
  ))
)
table[3:5] <- signif(table[3:5], 10)
write.csv(table, "biochemists.csv", row.names = FALSE, quote = FALSE)
