# Writes rivals.csv: maximum likelihood fits of COM-Poisson and the negative binomial with a linear variance.
# Run from this folder with: Rscript rivals.R FOLDER, where FOLDER holds cotton/cotton.csv and
# biochemists/biochemists.csv. The stored figures came from glmmTMB 1.1.5.
library(glmmTMB)
read <- function(name) read.csv(file.path(commandArgs(TRUE), name, paste0(name, ".csv")))

fitted <- function(data, name, family, formula, dispersion = ~1, zero = ~0) {
  fit <- glmmTMB(as.formula(formula), read(data), family, ziformula = zero, dispformula = dispersion)
  parts <- fixef(fit)
  # glmmTMB's dispersion is 1 / nu.
  if (family$family == "compois") parts$disp <- -parts$disp
  prefixes <- rep(c("", "zero:", "dispersion:"), lengths(parts))
  data.frame(
    data, family = name, formula,
    dispersion = deparse(dispersion), zero = deparse(zero), log_likelihood = c(logLik(fit)),
    parameter = paste0(prefixes, unlist(lapply(parts, names))),
    estimate = unlist(parts), se = sqrt(diag(vcov(fit, full = TRUE)))
  )
}

articles <- "art ~ kid5 + phd + ment"
table <- rbind(
  fitted("cotton", "compoisson", compois(), "bolls ~ stage*(defol + I(defol^2))"),
  fitted("cotton", "compoisson", compois(), "bolls ~ defol", dispersion = ~defol),
  fitted("biochemists", "negbinomial1", nbinom1(), articles),
  fitted("biochemists", "hurdle_negbinomial1", truncated_nbinom1(), articles, ~ment, ~ment)
)
table[c(6, 8, 9)] <- signif(table[c(6, 8, 9)], 10)
write.csv(table, "rivals.csv", row.names = FALSE)
