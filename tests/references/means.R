# Writes means.csv: expected counts and their contrasts for two public experiments, by emmeans and glmmTMB.
# Run from this folder with: Rscript means.R COTTON.csv
# The cotton bolls of Silva et al. (2012) have the columns stage, defol and bolls.
# The stored figures came from emmeans 1.8.4.1 and glmmTMB 1.1.5.
library(emmeans)

rows <- function(case, label, estimate, se) data.frame(case, label, estimate, se)
ratio_label <- function(contrast) gsub("[()]", "", contrast)

# Cotton. The design is balanced, so emmeans' grid holds the fitted rows. Means are averaged as counts.
cotton <- read.csv(commandArgs(TRUE)[1])
model <- glm(bolls ~ stage * (defol + I(defol^2)), poisson, cotton)
grid <- regrid(ref_grid(model, cov.keep = "defol"))
curves <- summary(emmeans(grid, ~ defol | stage))
stages <- emmeans(grid, ~stage)
differences <- summary(pairs(stages, reverse = TRUE))
ratios <- summary(pairs(regrid(stages, "log"), reverse = TRUE), type = "response")
doses <- summary(contrast(emmeans(model, ~ defol | stage, cov.keep = "defol"), "trt.vs.ctrl"), type = "response")
table <- rbind(
  rows("cotton curves", paste(curves$stage, curves$defol, sep = ": "), curves[[3]], curves$SE),
  rows("cotton stages", summary(stages)$stage, summary(stages)[[2]], summary(stages)$SE),
  rows("cotton differences", ratio_label(differences$contrast), differences$estimate, differences$SE),
  rows("cotton ratios", ratio_label(ratios$contrast), ratios$ratio, ratios$SE),
  rows("cotton doses", paste(doses$stage, gsub("defol", "", doses$contrast), sep = ": "), doses$ratio, doses$SE)
)

# Salamanders (Price et al. 2016). Averaging over the sites multiplies a mean by exp(sd^2 / 2).
data("Salamanders", package = "glmmTMB")
model <- glmmTMB::glmmTMB(count ~ spp + mined + (1 | site), Salamanders, family = glmmTMB::nbinom2)
typical <- summary(emmeans(regrid(ref_grid(model)), ~mined))
species <- summary(contrast(emmeans(model, ~spp), "trt.vs.ctrl"), type = "response")
averaged <- function(theta, mined) {
  changed <- Salamanders
  changed$mined[] <- mined
  design <- model.matrix(~ spp + mined, changed)
  # The parameters are the slopes, the log of the shape, and the log of the sites' sd.
  mean(exp(design %*% head(theta, -2) + exp(2 * tail(theta, 1)) / 2))
}
by_delta_method <- function(mined) {
  theta <- model$fit$par
  slopes <- numDeriv::grad(averaged, theta, mined = mined)
  se <- sqrt(c(slopes %*% model$sdr$cov.fixed %*% slopes))
  rows("salamanders average", mined, averaged(theta, mined), se)
}
table <- rbind(
  table,
  rows("salamanders zero", typical$mined, typical[[2]], typical$SE),
  rows("salamanders species", ratio_label(species$contrast), species$ratio, species$SE),
  by_delta_method("yes"),
  by_delta_method("no")
)
table[3:4] <- signif(table[3:4], 7)
write.csv(table, "means.csv", row.names = FALSE, quote = FALSE)
