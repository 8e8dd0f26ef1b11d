# Records sequential, adjacent and penalised fits. From the repository's root:
# Rscript tests/formula/record_structures.R
suppressMessages({library(VGAM); library(lme4); library(brglm2)})

invisible(Sys.setlocale("LC_COLLATE", "C"))
bundled <- function(name) read.csv(sprintf("src/popm/datasets/%s.csv", name), stringsAsFactors = TRUE)
# As `extended` in formula_support.py.
extended <- function(table) {
  row <- seq_len(nrow(table)) - 1
  transform(table, x = sin(row), shift = cos(row) / 2, times = 1 + row %% 3, batch = row %% 40)
}
soup <- transform(extended(bundled("soup")), y = ordered(SURENESS))
wine <- transform(extended(bundled("wine")), y = ordered(rating))
strawberry <- bundled("strawberry")
out <- list(versions = lapply(c(VGAM = "VGAM", lme4 = "lme4", brglm2 = "brglm2"),
                              function(name) as.character(packageVersion(name))))

# In popm's order and signs: thresholds, nominal effects, and then the `slopes` negated.
arranged <- function(estimate, se, slopes, log_likelihood) {
  order <- c(which(!slopes), which(slopes))
  list(estimate = unname(ifelse(slopes, -estimate, estimate)[order]), se = unname(se[order]),
       log_likelihood = as.numeric(log_likelihood))
}
of_vglm <- function(formula, family, data) {
  fit <- vglm(formula, family, data, weights = times, epsilon = 1e-13, maxit = 200)
  value <- sum(c(weights(fit, type = "prior")) * depvar(fit) * log(fitted(fit)))
  arranged(coef(fit), sqrt(diag(vcov(fit))), !grepl(":[0-9]$", names(coef(fit))), value)
}
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  family <- sratio(paste0(link, "link"), parallel = FALSE ~ DAY)
  out$sequential[[link]] <- of_vglm(y ~ DAY + PROD + x, family, soup)
}
out$adjacent <- of_vglm(y ~ DAY + PROD + x, acat(reverse = TRUE, parallel = FALSE ~ DAY), soup)
strawberry$times <- 1
counts <- cbind(C1, C2, C3) ~ block + male
out$counts$sequential <- of_vglm(counts, sratio(parallel = TRUE), strawberry)
out$counts$adjacent <- of_vglm(counts, acat(reverse = TRUE, parallel = TRUE), strawberry)

# A row for each class that a rating reaches, which says whether it stops there.
reached <- pmin(wine$rating, 4)
long <- transform(wine[rep(seq_along(reached), reached), ], step = sequence(reached))
long <- transform(long, stops = rating == step, step = factor(step))
for (points in c(1, 15)) {
  fit <- glmer(stops ~ 0 + step + temp + contact + (1 | judge), long, binomial, nAGQ = points,
               control = glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-10)))
  found <- arranged(fixef(fit), sqrt(diag(as.matrix(vcov(fit)))), 1:6 > 4, logLik(fit))
  out$mixed[[as.character(points)]] <- c(found, sd = unname(getME(fit, "theta")))
}

# No cold wine is rated 5, so the two classes are separated.
penalised <- function(fit, slopes) arranged(coef(fit), sqrt(diag(vcov(fit))), slopes, logLik(fit))
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  fit <- glm(rating < 5 ~ temp + contact, binomial(link), wine, method = "brglmFit",
             type = "MPL_Jeffreys", epsilon = 1e-11, maxit = 2000, slowit = 0.5)
  out$firth[[link]] <- penalised(fit, 1:3 > 1)
}
for (parallel in c(TRUE, FALSE)) {
  fit <- bracl(y ~ temp + contact, wine, parallel = parallel, type = "AS_mean", epsilon = 1e-11,
               maxit = 2000)
  name <- if (parallel) "parallel" else "nominal"
  out$bracl[[name]] <- penalised(fit, parallel & seq_along(coef(fit)) > 4)
}
jsonlite::write_json(out, "tests/formula/structures.json", digits = 10, auto_unbox = TRUE)
