# Writes coding.json: R's own columns, and the coefficients that glm can estimate.  Rscript coding.R
library(splines)
i <- 0:23
d <- data.frame(x = (i * 7) %% 19 + sqrt(i), y = (i * 5) %% 7 + 1, g = letters[i %% 4 + 1],
                h = c("u", "v", "w")[i %/% 4 %% 3 + 1], stringsAsFactors = TRUE)
d <- d[!(d$g == "c" & d$h == "v") & !(d$g == "a" & d$h == "w"), ]
d$state <- factor(ifelse(d$g %in% c("a", "c"), "north", "south"))
listed <- function(v) paste0("[", paste(if (is.numeric(v)) signif(v, 12) else dQuote(v, FALSE), collapse = ", "), "]")
named <- function(l) paste0("{\n", paste0(dQuote(names(l), FALSE), ": ", l, collapse = ",\n"), "\n}")
columns <- function(term) listed(c(model.matrix(reformulate(term), d)[, -1]))
terms <- c("bs(x)", "bs(x, df=6)", "bs(x, 4, degree=2)", "bs(x, knots=c(5, 9))", "ns(x)", "ns(x, 4)",
           "ns(x, knots=c(5, 9))", "poly(x, 4)", "C(g, contr.sum)", "C(g, contr.helmert)", "C(g, contr.poly)")
cr <- mgcv::smoothCon(mgcv::s(x, bs = "cr", k = 5), d)[[1]]
beyond <- data.frame(x = c(-5, 40))
fit <- function(terms) {
  b <- coef(glm(reformulate(terms, "y"), poisson, d, control = list(epsilon = 1e-12)))
  paste0('{"kept": ', listed(which(!is.na(b)) - 1), ', "coefficients": ', listed(na.omit(b)), "}")
}
writeLines(named(c(
  data = named(sapply(d, listed)),
  columns = named(c(sapply(terms, columns), "cr(x, 5)" = listed(c(cr$X[, -1])))),
  beyond = named(c("ns(x, 4)" = listed(c(predict(ns(d$x, 4), beyond$x))),
                   "cr(x, 5)" = listed(c(mgcv::PredictMat(cr, beyond)[, -1])))),
  glm = named(sapply(c("g*h", "0 + g:h", "state + g", "state/g", "x + state + g*h", "x*state + x*g"), fit))
)), "coding.json")
