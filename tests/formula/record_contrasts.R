# Records R's splines and contrasts. From the repository's root:
#   Rscript tests/formula/record_contrasts.R
# Last run with R 4.3.3, ordinal 2022.11-16 and emmeans 1.8.4-1.
suppressMessages({library(ordinal); library(emmeans); library(splines)})

invisible(Sys.setlocale("LC_COLLATE", "C"))
soup <- read.csv("src/popm/datasets/soup.csv", stringsAsFactors = TRUE)
row <- seq_len(nrow(soup)) - 1
soup <- transform(soup, SURENESS = ordered(SURENESS), x = sin(row), t = as.numeric(row %% 7 == 0),
                  f = row %% 3 == 0, count = pmax(row %% 11 - 4, 0))
out <- list()

new <- data.frame(x = c(-3, -0.2, 0.7, 2), count = c(-1, 0, 2.5, 9))
for (term in c("ns(x, 1)", "ns(x, 4)", "ns(count, 3)", "ns(x, knots = c(-0.5, 0.1), Boundary.knots = c(-0.8, 0.9))")) {
  fit <- suppressWarnings(clm(as.formula(paste("SURENESS ~", term)), data = soup))
  basis <- suppressWarnings(eval(parse(text = term), soup))
  latent <- predict(basis, new[[if (grepl("count", term)) "count" else "x"]]) %*% fit$beta
  out$splines[[term]] <- list(coef = unname(fit$beta), latent = drop(latent))
}
for (terms in c("f:x", "f / x", "f:PROD", "x %in% SOUPTYPE", "I(f & x > 0 | !t)", "I(f + (x > 0))",
                "I(x > 0):count", "(PROD + f + x)^2 - f:x", "I(count %% 2 + count %/% 4)")) {
  out$terms[[terms]] <- clm(as.formula(paste("SURENESS ~", terms)), data = soup)$logLik
}
fit <- clm(SURENESS ~ PROD + x, scale = ~DAY, nominal = ~DAY, data = soup)
out$nominal_and_scale <- list(scale = unname(fit$zeta), log_likelihood = fit$logLik)

fit <- clm(SURENESS ~ SOUPTYPE * t + PROD + x, data = soup)
columns <- function(result) {
  table <- summary(result, infer = TRUE)
  list(estimate = table[[attr(table, "estName")]], se = table$SE, lower = table$asymp.LCL,
       upper = table$asymp.UCL, p = table$p.value)
}
latent <- suppressMessages(emmeans(fit, ~SOUPTYPE))
out$means <- list(
  latent = columns(latent),
  holm = columns(pairs(latent, adjust = "holm")),
  control = columns(contrast(latent, "trt.vs.ctrl", ref = 2, adjust = "sidak")),
  by = columns(pairs(emmeans(fit, ~SOUPTYPE | t), adjust = "holm")),
  exceedance = columns(emmeans(fit, ~cut | PROD, mode = "exc.prob")),
  risk_ratio = columns(summary(pairs(regrid(emmeans(fit, ~PROD | cut, mode = "exc.prob"), "log"),
                                     reverse = TRUE), type = "response", infer = TRUE))
)
cells <- emmeans(fit, ~SOUPTYPE, at = list(t = 0))
out$hypotheses <- c(columns(contrast(cells, list(c(0, 1, -1), c(-1, 1, 0)))),
                    joint = test(contrast(cells, "consec"), joint = TRUE)$p.value)

# Standardised over the fitted rows, with a numerical delta method.
standardised <- function(parameters, level, rows) {
  fit$coefficients[] <- parameters
  fit$alpha[] <- parameters[1:5]
  fit$beta[] <- parameters[-(1:5)]
  changed <- transform(soup[rows, names(soup) != "SURENESS"], PROD = factor(level, levels(PROD)))
  colMeans(predict(fit, changed)$fit)
}
delta <- function(quantity) {
  steps <- diag(1e-5, length(coef(fit)))
  slopes <- rbind(apply(steps, 1, function(h) (quantity(coef(fit) + h) - quantity(coef(fit) - h)) / 2e-5))
  list(estimate = unname(quantity(coef(fit))), se = unname(sqrt(diag(slopes %*% vcov(fit) %*% t(slopes)))))
}
out$win <- delta(function(b) {
  both <- outer(standardised(b, "Test", TRUE), standardised(b, "Ref", TRUE))
  sum(both[lower.tri(both)]) + sum(diag(both)) / 2
})
above <- function(b, level) 1 - cumsum(standardised(b, level, soup$SOUPTYPE == "Dry-mix"))[1:5]
out$ratio_within <- delta(function(b) above(b, "Test") / above(b, "Ref"))

jsonlite::write_json(out, "tests/formula/contrasts.json", digits = 10, auto_unbox = TRUE)
