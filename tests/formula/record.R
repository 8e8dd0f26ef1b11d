# Records R's results for the tests. From the repository's root: Rscript tests/formula/record.R
# Last run with ordinal 2022.11-16, survey 4.1-1, emmeans 1.8.4-1 and sandwich 3.0-2.
suppressMessages({library(ordinal); library(survey); library(emmeans); library(sandwich)})

invisible(Sys.setlocale("LC_COLLATE", "C"))  # levels in the order that Python sorts them
bundled <- function(name) read.csv(sprintf("src/popm/datasets/%s.csv", name), stringsAsFactors = TRUE)
# As `extended` in formula_support.py.
extended <- function(table) {
  row <- seq_len(nrow(table)) - 1
  transform(table, x = sin(row), shift = cos(row) / 2, times = 1 + row %% 3, batch = row %% 40)
}
soup <- transform(extended(bundled("soup")), SURENESS = ordered(SURENESS))
election <- transform(extended(bundled("election")), importance = ordered(importance))

estimates <- function(fit, covariance = vcov(fit)) {
  list(estimate = unname(na.omit(coef(fit))), se = unname(sqrt(diag(covariance))))
}
means <- function(grid) setNames(as.data.frame(grid)[c(attr(summary(grid), "estName"), "SE")], c("estimate", "se"))
out <- list()

for (link in c("logit", "probit", "cloglog", "loglog")) {
  for (threshold in c("flexible", "symmetric", "equidistant")) {
    fit <- clm(SURENESS ~ PROD * x + offset(shift), scale = ~GENDER, nominal = ~DAY, data = soup,
               weights = times, link = link, threshold = threshold)
    out$everything[[paste(link, threshold)]] <- c(estimates(fit), log_likelihood = fit$logLik)
  }
}
# clm takes the outer cuts as 1e5, which the cauchit's tails still feel.
fit <- clm(SURENESS ~ PROD * x + offset(shift), scale = ~GENDER, nominal = ~DAY, data = soup,
           weights = times, link = "cauchit")
out$cauchit <- estimates(fit)

fit <- clm(SURENESS ~ splines::bs(x, df = 5) + poly(batch, 2) + PROD, data = soup)
new <- data.frame(x = c(-0.9, 0.2), batch = c(4, 50), PROD = c("Test", "Ref"))
out$splines <- predict(fit, new, se.fit = TRUE)

fit <- clm(SURENESS ~ PROD + PRODID + DAY, data = soup)
out$aliased <- estimates(fit, vcov(fit))
out$nested_means <- list(PROD = means(emmeans(fit, ~PROD)), DAY = means(emmeans(fit, ~DAY)))

fit <- clm(SURENESS ~ PROD * SOUPTYPE + x + DAY, data = soup)
out$means <- list(
  latent = means(emmeans(fit, ~SOUPTYPE)),
  proportional = means(emmeans(fit, ~SOUPTYPE, weights = "proportional")),
  at = means(emmeans(fit, ~x, at = list(x = c(-1, 1)))),
  expected = means(emmeans(fit, ~SOUPTYPE, mode = "mean.class")),
  shares = means(emmeans(fit, ~ SURENESS | SOUPTYPE, mode = "prob"))
)
within <- pairs(emmeans(fit, ~ SOUPTYPE | PROD))
out$pairs <- cbind(means(within), p = summary(within)$p.value, lower = confint(within)$asymp.LCL)
out$two_way <- estimates(fit, vcovCL(fit, ~ RESP + batch, type = "HC0", cadjust = FALSE))
out$rows <- estimates(fit, sandwich(fit))

fit <- clm(SURENESS ~ PROD + DAY, scale = ~PROD, data = soup)
left_out <- sapply(0:39, function(unit) coef(update(fit, data = soup[soup$batch != unit, ])))
out$jackknife <- estimates(fit, cov(t(left_out)) * 39^2 / 40)
out$profile <- unname(confint(profile(fit)))

# svyolr lists the thresholds last.
survey_fit <- function(design, ...) {
  fit <- svyolr(importance ~ gender + education + urban, design, control = list(reltol = 1e-14), ...)
  lapply(estimates(fit), function(values) c(tail(values, 3), head(values, -3)))
}
strata <- svydesign(~1, strata = ~province, weights = ~weight, data = election)
out$survey <- list(
  weights = survey_fit(svydesign(~1, weights = ~weight, data = election)),
  strata = survey_fit(strata),
  probit = survey_fit(strata, method = "probit"),
  domain = survey_fit(subset(strata, abortion == "Yes")),
  clusters = survey_fit(svydesign(~batch, strata = ~province, weights = ~weight, data = election, nest = TRUE))
)

lines <- sprintf('"%s": %s', names(out), sapply(out, jsonlite::toJSON, digits = I(8), auto_unbox = TRUE, dataframe = "columns"))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/formula/recorded.json")
